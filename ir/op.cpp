#include "ir/op.h"

#include <algorithm>
#include <iterator>

namespace frit {
namespace {

using enum OpKind;
using enum Takes;

constexpr OpInfo kOps[] = {
    {Op::input, "input", leaf, 0, any, false, true},
    {Op::scalar, "scalar", leaf, 0, any, false, true},
    {Op::iota, "iota", leaf, 0, any, false, true},
    {Op::table, "table", leaf, 0, any, false, true},
    {Op::cast, "cast", map, 1, any, false, true},
    {Op::bitcast, "bitcast", map, 1, any, false, true},
    {Op::where, "where", map, 3, any, false, true},
    {Op::negate, "negate", map, 1, numbers, false, true},
    {Op::abs, "abs", map, 1, numbers, false, true},
    {Op::add, "add", map, 2, numbers, false, true},
    {Op::subtract, "subtract", map, 2, numbers, false, true},
    {Op::multiply, "multiply", map, 2, numbers, false, true},
    {Op::floor_divide, "floor_divide", map, 2, numbers, false, true},
    {Op::modulo, "modulo", map, 2, numbers, false, true},
    {Op::power, "power", map, 2, numbers, false, false},
    {Op::maximum, "maximum", map, 2, numbers, false, true},
    {Op::minimum, "minimum", map, 2, numbers, false, true},
    {Op::divide, "divide", map, 2, floats, false, true},
    {Op::fma, "fma", map, 3, floats, false, true},
    {Op::fmax, "fmax", map, 2, floats, false, true},
    {Op::fmin, "fmin", map, 2, floats, false, true},
    {Op::copysign, "copysign", map, 2, floats, false, true},
    {Op::sqrt, "sqrt", map, 1, floats, false, true},
    {Op::floor, "floor", map, 1, floats, false, true},
    {Op::ceil, "ceil", map, 1, floats, false, true},
    {Op::trunc, "trunc", map, 1, floats, false, true},
    {Op::rint, "rint", map, 1, floats, false, true},
    {Op::rsqrt, "rsqrt", map, 1, floats, false, false},
    {Op::exp, "exp", map, 1, floats, false, false},
    {Op::exp2, "exp2", map, 1, floats, false, false},
    {Op::expm1, "expm1", map, 1, floats, false, false},
    {Op::log, "log", map, 1, floats, false, false},
    {Op::log2, "log2", map, 1, floats, false, false},
    {Op::log1p, "log1p", map, 1, floats, false, false},
    {Op::sin, "sin", map, 1, floats, false, false},
    {Op::cos, "cos", map, 1, floats, false, false},
    {Op::tanh, "tanh", map, 1, floats, false, false},
    {Op::erf, "erf", map, 1, floats, false, false},
    {Op::sigmoid, "sigmoid", map, 1, floats, false, false},
    {Op::silu, "silu", map, 1, floats, false, false},
    {Op::bit_not, "bit_not", map, 1, integers_and_bool, false, true},
    {Op::bit_and, "bit_and", map, 2, integers_and_bool, false, true},
    {Op::bit_or, "bit_or", map, 2, integers_and_bool, false, true},
    {Op::bit_xor, "bit_xor", map, 2, integers_and_bool, false, true},
    {Op::shift_left, "shift_left", map, 2, integers, false, true},
    {Op::shift_right, "shift_right", map, 2, integers, false, true},
    {Op::equal, "equal", map, 2, numbers_and_bool, true, true},
    {Op::not_equal, "not_equal", map, 2, numbers_and_bool, true, true},
    {Op::less, "less", map, 2, numbers_and_bool, true, true},
    {Op::less_equal, "less_equal", map, 2, numbers_and_bool, true, true},
    {Op::assume_unique, "assume_unique", map, 1, integers, false, true},
    {Op::view, "view", move, 0, any, false, true},
    {Op::reshape, "reshape", move, 0, any, false, true},
    {Op::concatenate, "concatenate", move, 0, any, false, true},
    {Op::store, "store", move, 0, any, false, true},
    {Op::accumulate, "accumulate", move, 0, numbers_and_bool, false, false},
    {Op::search, "search", move, 0, integers, false, true},
    {Op::reduce, "reduce", collective, 0, numbers_and_bool, false, false},
    {Op::top_k, "top_k", collective, 0, numbers, false, true},
    {Op::top_values, "top_values", collective, 0, numbers, false, true},
    {Op::matmul, "matmul", collective, 0, numbers, false, false},
    {Op::partial_reduce, "partial_reduce", collective, 0, numbers_and_bool, false, false},
    {Op::share, "share", collective, 0, numbers_and_bool, false, false},
    {Op::scan, "scan", collective, 0, numbers_and_bool, false, false},
    {Op::histogram, "histogram", collective, 0, integers, false, true},
    {Op::cutoff, "cutoff", collective, 0, integers, false, true},
};
static_assert(std::size(kOps) == static_cast<int>(Op::count), "each op needs a row");
static_assert(std::ranges::is_sorted(kOps, {}, &OpInfo::op), "the rows must be in the order of the enum");

}  // namespace

const OpInfo& op_info(Op op) { return kOps[static_cast<int>(op)]; }

std::optional<Op> find_op(std::string_view name) {
  for (const OpInfo& info : kOps) {
    if (info.name == name) return info.op;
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
