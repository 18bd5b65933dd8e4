#pragma once

#include "compiler/fusion/iteration_space.h"
#include "compiler/memory.h"

// How a group touches memory, as far as its schedule depends on that. A tensor is *streamed* if it is about as large as
// the main domain, so that it comes from device memory. A smaller one is broadcast, and comes from a cache.
namespace frit {

// The elements in 16 bytes of the widest streamed tensor.
int natural_vector(const IterationSpace& space);

// The bytes in a vector of each streamed input.
std::int64_t streamed_bytes(const IterationSpace& space, int vector);

// The iteration axis along which the largest input is dense, unless far more is written along another; else the last.
const IterationAxis* densest_axis(const IterationSpace& space, const Memory& memory);

// The iteration axis along which the value would be dense if it were stored; null if there is none.
const IterationAxis* fastest_axis(const IterationSpace& space, const Node* value);

// Whether an input that is not streamed varies along the axis.
bool has_broadcast_along(const IterationSpace& space, const IterationAxis& along);

// The axis of a value along which its largest input is dense; -1 if there is none.
int dense_axis(const Node* value, const Memory& memory);

// The lengths that must be multiples of a vector for it to be one aligned access: where streamed values are sliced or
// joined along the axis, and the rows that they are sliced from.
std::vector<Expr> seams_along(const IterationSpace& space, const IterationAxis& along);

// The lengths of the streamed rows from which several slices, each a small part of the main domain, take every nth
// element along the axis. Those are the windows of a pool.
std::vector<Expr> stepped_rows_along(const IterationSpace& space, const IterationAxis& along);

// Whether every tensor is read and written whole and in order, or is broadcast.
bool only_broadcasts(const IterationSpace& space, const Graph& graph);

// The ids of the nodes that a write may read at another element than it writes. What collective ops read is left out.
// Maps read their operands in place, and so do the nodes for which `keeps_place` holds.
std::set<int> read_elsewhere(std::span<const Write> writes, const std::function<bool(const Node*)>& keeps_place = {});

struct Transposed {
  std::vector<const Node*> views;  // or inputs
  Axes dense;                      // the axes up to the one along which those are dense in memory
  Axes written;                    // the rest, along the last of which their users are stored
};

// The streamed values of a pointwise group that are dense along another axis than the writes that use them.
Transposed find_transposed(const IterationSpace& space, const Memory& memory);

}  // namespace frit
