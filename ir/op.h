#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/dtype.h"

namespace frit {

// The fields that each op reads are described in ir/graph.h.
enum class Op : std::uint8_t {
  input,
  scalar,
  iota,
  table,
  cast,
  bitcast,
  where,
  negate,
  abs,
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  power,
  maximum,
  minimum,
  divide,
  fma,
  fmax,
  fmin,
  copysign,
  sqrt,
  floor,
  ceil,
  trunc,
  rint,
  rsqrt,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log1p,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  silu,
  bit_not,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  equal,
  not_equal,
  less,
  less_equal,
  assume_unique,
  view,
  reshape,
  concatenate,
  store,
  accumulate,
  search,
  reduce,
  top_k,
  top_values,
  matmul,
  partial_reduce,
  share,
  scan,
  histogram,
  cutoff,
  count,  // not an op
};

enum class OpKind : std::uint8_t {
  leaf,        // has no operands
  map,         // works element by element, on operands of one shape
  move,        // rearranges or looks up elements, so it reads its operands at other places
  collective,  // combines many elements into each result, so threads compute it together
};

// The operand types that a map takes. None but `any` takes a narrow float: the front end widens those first.
enum class Takes : std::uint8_t { any, numbers, floats, integers, integers_and_bool, numbers_and_bool };

struct OpInfo {
  Op op;
  std::string_view name;
  OpKind kind;
  int arity;  // of a map; 0 for any other op
  Takes takes;
  bool gives_bool;
  bool exact;  // every device gives the same bits (for `power`, only on integers)
};

const OpInfo& op_info(Op op);
std::optional<Op> find_op(std::string_view name);
bool accepts(Op op, DType operand);

inline bool is_map(Op op) { return op_info(op).kind == OpKind::map; }
inline bool is_collective(Op op) { return op_info(op).kind == OpKind::collective; }

}  // namespace frit
