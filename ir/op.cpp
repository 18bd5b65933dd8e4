#include "ir/op.h"

#include <iterator>

namespace frit {
namespace {

using enum Takes;

constexpr OpInfo kOps[] = {
    {"input", 0, any, false, true},
    {"scalar", 0, any, false, true},
    {"iota", 0, any, false, true},
    {"cast", 1, any, false, true},
    {"bitcast", 1, any, false, true},
    {"where", 3, any, false, true},
    {"negate", 1, numbers, false, true},
    {"abs", 1, numbers, false, true},
    {"add", 2, numbers, false, true},
    {"subtract", 2, numbers, false, true},
    {"multiply", 2, numbers, false, true},
    {"floor_divide", 2, numbers, false, true},
    {"modulo", 2, numbers, false, true},
    {"power", 2, numbers, false, false},
    {"maximum", 2, numbers, false, true},
    {"minimum", 2, numbers, false, true},
    {"divide", 2, floats, false, true},
    {"fma", 3, floats, false, true},
    {"fmax", 2, floats, false, true},
    {"fmin", 2, floats, false, true},
    {"copysign", 2, floats, false, true},
    {"sqrt", 1, floats, false, true},
    {"floor", 1, floats, false, true},
    {"ceil", 1, floats, false, true},
    {"trunc", 1, floats, false, true},
    {"rint", 1, floats, false, true},
    {"rsqrt", 1, floats, false, false},
    {"exp", 1, floats, false, false},
    {"exp2", 1, floats, false, false},
    {"expm1", 1, floats, false, false},
    {"log", 1, floats, false, false},
    {"log2", 1, floats, false, false},
    {"log1p", 1, floats, false, false},
    {"sin", 1, floats, false, false},
    {"cos", 1, floats, false, false},
    {"tanh", 1, floats, false, false},
    {"erf", 1, floats, false, false},
    {"sigmoid", 1, floats, false, false},
    {"silu", 1, floats, false, false},
    {"bit_not", 1, integers_and_bool, false, true},
    {"bit_and", 2, integers_and_bool, false, true},
    {"bit_or", 2, integers_and_bool, false, true},
    {"bit_xor", 2, integers_and_bool, false, true},
    {"shift_left", 2, integers, false, true},
    {"shift_right", 2, integers, false, true},
    {"equal", 2, numbers_and_bool, true, true},
    {"not_equal", 2, numbers_and_bool, true, true},
    {"less", 2, numbers_and_bool, true, true},
    {"less_equal", 2, numbers_and_bool, true, true},
    {"view", 0, any, false, true},
    {"reshape", 0, any, false, true},
    {"concatenate", 0, any, false, true},
    {"store", 0, any, false, true},
    {"reduce", 0, numbers_and_bool, false, false},
    {"top_k", 0, numbers, false, true},
    {"top_values", 0, numbers, false, true},
    {"matmul", 0, numbers, false, false},
    {"subtotals", 0, numbers_and_bool, false, false},
};
static_assert(std::size(kOps) == static_cast<int>(Op::subtotals) + 1);

}  // namespace

const OpInfo& op_info(Op op) { return kOps[static_cast<int>(op)]; }

std::optional<Op> find_op(std::string_view name) {
  for (const OpInfo& info : kOps) {
    if (info.name == name) return static_cast<Op>(&info - kOps);
  }
  return std::nullopt;
}

bool accepts(Op op, DType operand) {
  const bool wide_float = operand == f32 || operand == f64;
  switch (op_info(op).takes) {
    case any: return true;
    case numbers: return wide_float || is_integer(operand);
    case floats: return wide_float;
    case integers: return is_integer(operand);
    case integers_and_bool: return !is_float(operand);
    case numbers_and_bool: return !is_narrow_float(operand);
  }
  return false;
}

}  // namespace frit
