#include "frit/device.h"

#include <charconv>

#include "api/access.h"
#include "api/inspect.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr int kDefaultSimulated = 90;

// The number after the prefix, or -1.
int number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return -1;
  int number = -1;
  const char* end = name.data() + name.size();
  return std::from_chars(name.data() + prefix.size(), end, number).ptr == end ? number : -1;
}

}  // namespace

Device::Device(std::string_view name) {
  if (name == "ref") {
    kind_ = Kind::reference;
  } else if (name == "sim" || name.starts_with("sim:")) {
    kind_ = Kind::simulator;
    number_ = name == "sim" ? kDefaultSimulated : number_after("sim:sm_", name);
  } else {
    number_ = number_after("cuda:", name);
  }
  if (number_ < 0 && name != "ref" && name != "cuda") {
    fail("'{}' is not a device; write cuda, cuda:N, sim, sim:sm_80 or the like, or ref", name);
  }
}

std::string Device::name() const {
  if (kind_ == Kind::reference) return "ref";
  if (kind_ == Kind::simulator) return fmt::format("sim:sm_{}", number_);
  return number_ < 0 ? "cuda" : fmt::format("cuda:{}", number_);
}

Gpu* resolve(const Device& device, void* stream) {
  const int number = Access::number(device);
  if (device.kind() == Device::Kind::reference) return nullptr;
  if (device.kind() == Device::Kind::simulator) return &Gpu::simulated(number);
  return number < 0 ? &Gpu::current(Driver::cuda(), stream) : &Gpu::at(Driver::cuda(), number);
}

std::string why_no_gpu() {
  try {
    resolve(Device());
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace frit
