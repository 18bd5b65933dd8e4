#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/shape_env.h"

// The classes of tensors that variants are made for. A stride or an address only ever selects among these.
namespace frit {

inline constexpr int kVectorBytes = 16;
inline constexpr int kNibblesInWord = 8;  // fewer e2m1 elements than this are stored by atomics

enum class MemoryClass : std::uint8_t {
  contiguous,  // row-major, and aligned where vectors matter
  rows,        // each row is dense and aligned
  strided,     // any strides
  unaligned,   // not even elements are aligned
};

struct Buffer {
  Expr address;
  std::vector<Expr> strides;
  int alignment = 1;  // of the address, in bytes
};

struct Memory {
  MemoryClass kind = MemoryClass::contiguous;
  std::vector<Buffer> buffers;  // one for each parameter
  bool wide_offsets = false;    // an offset or an element count may pass 31 bits
  Expr workspace_bytes;
  std::set<int> transposed;  // in the class `rows`, the operands of products whose columns are dense instead

  bool has_vectors() const { return kind <= MemoryClass::rows; }
};

// Picks the best class that the caller's tensors fit. With `dense_only`, no variant is made for the others.
Memory choose_memory(const Graph& graph, ShapeEnv& shape_env, bool dense_only);

// Places the temporaries that `graph` has gained in the workspace, and picks the width of offsets.
void complete_memory(Memory& memory, const Graph& graph, ShapeEnv& shape_env, bool dense_only);

std::string describe(const Memory& memory);

}  // namespace frit
