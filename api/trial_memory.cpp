#include "api/trial_memory.h"

#include <algorithm>
#include <random>

#include "compiler/memory.h"
#include "runtime/overlap.h"

namespace frit {
namespace {

// Past this many elements the data repeats. Twice a prime, it fills whole bytes and falls out of step with any row.
constexpr std::int64_t kPeriod = std::int64_t{2} * 131071;

// Wide integers may be indices, so they count up: two stores to one place would make the result a matter of chance.
Bits made_up(DType type, std::int64_t place, std::mt19937& random) {
  if (type == boolean) return random() % 2;
  if (is_integer(type)) return encode_integer(type, dtype_bits(type) >= 32 ? place : static_cast<int>(random() % 100));
  const double value = std::uniform_real_distribution(-2.0, 2.0)(random);
  return encode_float(type, type == e8m0 ? std::abs(value) : value);
}

std::int64_t count_in(DType type, std::size_t bytes) { return static_cast<std::int64_t>(bytes) * 8 / dtype_bits(type); }

}  // namespace

TrialMemory::TrialMemory(Gpu& gpu, std::span<const PlanParameter> parameters, std::vector<Binding> like)
    : gpu_(gpu), bindings_(std::move(like)) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Binding& tensor = bindings_[i];
    if (!tensor.is_tensor) continue;
    const auto [begin, end] = byte_span(tensor);
    if (begin == end) continue;
    const std::size_t padding = begin % kVectorBytes;
    Slot& slot = slots_.emplace_back(Slot{&parameters[i], padding, {gpu, padding + end - begin}});
    tensor.data =
        static_cast<char*>(slot.buffer.data()) + padding + (reinterpret_cast<std::uintptr_t>(tensor.data) - begin);
    fill(slot);
  }
}

void TrialMemory::fill(Slot& slot) {
  const DType type = slot.parameter->type;
  std::seed_seq seed(slot.parameter->name.begin(), slot.parameter->name.end());
  std::mt19937 random(seed);
  std::string bytes(slot.buffer.size(), '\0');
  char* const first = bytes.data() + slot.padding;
  const std::size_t size = bytes.size() - slot.padding, period = byte_count(type, kPeriod);
  for (std::int64_t i = 0; i < std::min(count_in(type, size), kPeriod); ++i)
    write_element(first, type, i, made_up(type, i, random));
  for (std::size_t at = period; at < size; at += period) std::copy_n(first, std::min(period, size - at), first + at);
  slot.buffer.upload(bytes.data());
}

void TrialMemory::reset() {
  for (Slot& slot : slots_) {
    if (slot.parameter->is_written()) fill(slot);
  }
}

std::vector<NamedTensor> TrialMemory::results() const {
  gpu_.synchronise();
  std::vector<NamedTensor> results;
  for (const auto& [parameter, padding, buffer] : slots_) {
    if (!parameter->is_written()) continue;
    std::string bytes(buffer.size(), '\0');
    buffer.download(bytes.data());
    const std::int64_t count = count_in(parameter->type, bytes.size() - padding);
    results.push_back({parameter->name, {parameter->type, {count}, SharedBytes::own(std::move(bytes)).slice(padding)}});
  }
  return results;
}

}  // namespace frit
