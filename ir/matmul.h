#pragma once

#include <span>

#include "ir/graph.h"

// The forms of a matmul node. Its first two operands are always the matrices. `side` is 0 or 1, for one of those.
//
// A *ragged* one has, as its last operand, the i32 sizes of G groups that follow each other along an axis. A negative
// size counts as 0, and the groups are cut at the axis's end.
//
//   rows    [M, K] times [G, K, N] gives [M, N]. Each row meets its group's matrix, and rows of no group give 0.
//   depth   [M, K] times [K, N] gives [G, M, N]: a product over each group's part of K.
//
// A *scaled* one cuts K into stretches of `value` terms. Each stretch's sum is multiplied by an f32 scale for its row
// and one for its column. Those are the third and fourth operands, which have the matrices' shapes with the stretches
// in place of K. Only the compiler makes it.
//
// A *relaxed* one has the same value as a plain one, and gives the compiler what `fast` does for a chain: see
// compiler/chains/chain.h.
namespace frit {

enum class Ragged : std::uint8_t { no, rows, depth };

inline Ragged ragged_axis(const Node* matmul) {
  if (matmul->operands.size() % 2 == 0) return Ragged::no;
  return matmul->rank() == 2 ? Ragged::rows : Ragged::depth;
}

// Null unless it is ragged.
inline const Node* group_sizes(const Node* matmul) {
  return ragged_axis(matmul) == Ragged::no ? nullptr : matmul->operands.back();
}

inline bool is_scaled(const Node* matmul) { return matmul->operands.size() >= 4; }
inline int stretch_of(const Node* scaled) { return static_cast<int>(scaled->value.offset()); }

inline std::span<const Node* const> matrices_of(const Node* matmul) { return std::span(matmul->operands).first(2); }
inline const Expr& depth_of(const Node* matmul) { return matmul->operands[0]->shape.back(); }

// The axes of a matrix, and of its scales. A *line* is a row of the first or a column of the second.
inline int k_axis(const Node* matmul, int side) { return matmul->operands[side]->rank() - 1 - side; }
inline int line_axis(const Node* matmul, int side) { return matmul->operands[side]->rank() - 2 + side; }
inline const Expr& line_count(const Node* matmul, int side) { return matmul->shape[matmul->rank() - 2 + side]; }

inline bool holds_values_of(DType half, const Node* operand) {
  return operand->type == half || (dtype_bits(operand->type) <= 8 && operand->type != e8m0);
}

// The 16-bit type that holds every value of both matrices.
inline std::optional<DType> half_type(const Node* matmul, bool has_bf16) {
  for (DType half : {f16, bf16}) {
    if ((half == f16 || has_bf16) && holds_values_of(half, matmul->operands[0]) &&
        holds_values_of(half, matmul->operands[1]))
      return half;
  }
  return std::nullopt;
}

// The rank of `b` tells which axis is ragged.
inline const Node* add_ragged_matmul(Graph& graph, const Node* a, const Node* b, const Node* sizes, DType type) {
  Shape shape = {a->shape[0], b->shape.back()};
  if (b->rank() == 2) shape.insert(shape.begin(), sizes->shape[0]);
  return graph.add({Op::matmul, type, std::move(shape), {a, b, sizes}});
}

}  // namespace frit
