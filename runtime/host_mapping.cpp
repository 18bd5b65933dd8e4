#include "runtime/host_mapping.h"

#include <llvm/Support/MathExtras.h>

#include "runtime/overlap.h"

namespace frit {

HostMapping::~HostMapping() {
  for (const Range& range : ranges_) simulator_.sim_unmap_host(range.base, range.bytes, range.writable ? 1 : 0);
}

void HostMapping::add(const void* base, std::size_t bytes, bool writable) {
  constexpr int kMemoryType = 2;
  constexpr unsigned kDeviceMemory = 2;
  unsigned type = 0;
  // Device memory keeps the bounds of its allocation.
  if (bytes == 0 || (simulator_.pointer_get_attribute(&type, kMemoryType, base) == 0 && type == kDeviceMemory)) return;
  simulator_.check(simulator_.sim_map_host(base, bytes, writable ? 1 : 0), "mapping a tensor into the simulator");
  ranges_.push_back({base, bytes, writable});
}

void HostMapping::add(std::span<const PlanParameter> parameters, std::span<const Binding> bindings) {
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (!bindings[i].is_tensor) continue;
    auto [begin, end] = byte_span(bindings[i]);
    // Less than a word of nibbles is stored by atomics on the word, which leave the other bits as they are.
    if (bindings[i].type == e2m1 && parameters[i].is_written() && begin != end) {
      begin = llvm::alignDown(begin, 4);
      end = llvm::alignTo(end, 4);
    }
    add(reinterpret_cast<const void*>(begin), end - begin, parameters[i].is_written());
  }
}

std::vector<Traffic> HostMapping::traffic(std::span<const PlanParameter> parameters,
                                          std::span<const Binding> bindings) const {
  std::vector<Traffic> totals;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (!bindings[i].is_tensor) continue;
    Traffic& total = totals.emplace_back(Traffic{parameters[i].name});
    const auto [begin, end] = byte_span(bindings[i]);
    if (begin == end) continue;
    simulator_.check(simulator_.sim_traffic(reinterpret_cast<const void*>(begin), &total.loaded, &total.stored),
                     "reading the simulator's traffic");
  }
  return totals;
}

}  // namespace frit
