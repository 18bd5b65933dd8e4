#pragma once

#include <cstdint>
#include <span>

#include "plan/binding.h"
#include "plan/plan.h"

namespace frit {

// The addresses from a tensor's lowest byte to one past its highest. They are equal if it is empty.
struct ByteSpan {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

ByteSpan byte_span(const Binding& tensor);

enum class Overlap { no, yes, undecided };

// Both are exact. Only strides contrived to make the search long give `undecided`.
Overlap overlap(const Binding& a, const Binding& b);
Overlap self_overlap(const Binding& tensor);

// An input Error for a null pointer, a written tensor that is const or overlaps itself, or one that overlaps another
// argument or the workspace. A written tensor may be exactly an argument that is only read.
void check_memory(std::span<const PlanParameter> parameters, std::span<const Binding> bindings,
                  const void* workspace = nullptr, std::int64_t workspace_bytes = 0);

}  // namespace frit
