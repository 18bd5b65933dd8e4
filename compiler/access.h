#pragma once

#include <optional>

#include "compiler/memory.h"
#include "compiler/tiling.h"

// How a group of writes touches memory, as far as the choice of a schedule depends on it.
namespace frit {

// The elements in 16 bytes of the widest tensor that is streamed, as against broadcast.
int preferred_vector(const Tiling& tiling);

// The bytes of registers that a vector of each streamed input takes.
std::int64_t streamed_bytes(const Tiling& tiling, int vector);

// The factor of the main domain along which its largest input is dense; else the last one.
const Factor* densest_factor(const Tiling& tiling);

// The axis of a value along which its largest input is dense; -1 if there is none.
int dense_axis(const Node* value, const Memory& memory);

// The lengths that must be multiples of a vector along `factor` for it to be one aligned access: where streamed values
// are sliced or joined along it, and the rows that they are sliced from.
std::vector<Expr> seams_along(const Tiling& tiling, const Factor& factor);

// Whether every tensor is read and written whole and in order, or is broadcast.
bool only_broadcasts(const Tiling& tiling, const Graph& graph);

// The ids of the nodes that a write may read at another element than it writes. What anchors read is left out.
std::set<int> read_elsewhere(std::span<const Write> writes);

struct Transposed {
  std::vector<const Node*> views;
  const Factor* dense = nullptr;  // the factor along which their sources are dense
};

// The streamed views of a pointwise tiling that are dense along another factor than its writes are.
Transposed find_transposed(const Tiling& tiling);

}  // namespace frit
