#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/guards.h"
#include "ir/graph.h"

// Where a program's tensors lie. Code is made for a class of layouts in memory, so a new stride or address can at most
// select another class, and never needs code of its own.
namespace frit {

inline constexpr int kVectorBytes = 16;
inline constexpr int kSectorBytes = 32;   // memory moves these whole
inline constexpr int kNibblesInWord = 8;  // fewer e2m1 elements than this are stored by atomics

enum class MemoryClass : std::uint8_t {
  contiguous,  // row-major, and aligned where vectors matter
  rows,        // each tensor is dense along one axis, and its lines are aligned
  strided,     // any strides
  unaligned,   // not even elements are aligned
};

struct Buffer {
  Expr address;
  std::vector<Expr> strides;
  int alignment = 1;    // of the address, in bytes
  int dense_axis = -1;  // if it is known to be another than the last
};

struct Memory {
  MemoryClass kind = MemoryClass::contiguous;
  std::vector<Buffer> buffers;  // one for each parameter
  bool wide_offsets = false;    // an offset or an element count may pass 31 bits
  Expr workspace_bytes;

  bool has_vectors() const { return kind <= MemoryClass::rows; }
};

// Picks the best class that the caller's tensors fit. With `dense_only`, no variant is made for the others.
// A call by name with other strides gets a class that is fitted to each of its tensors.
Memory classify_memory(const Graph& graph, Guards& guards, bool dense_only);

// Puts the sizes that have become known into the strides.
Memory with_known_sizes(Memory memory, const ShapeEnv& shape_env);
// Does that, and picks the width of offsets. `shapes` are those whose elements kernels may number.
Memory settle_offsets(Memory memory, const Graph& graph, const std::set<Shape>& shapes, Guards& guards,
                      bool dense_only);

std::vector<Expr> dense_strides(const Shape& shape);

std::string describe(const Memory& memory);

}  // namespace frit
