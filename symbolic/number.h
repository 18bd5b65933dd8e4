#pragma once

#include <cstdint>
#include <string_view>

#include "support/rounding.h"

// Arithmetic on the host: sizes, strides and scalar arguments.
namespace frit {

// An i64 or an f64. A truth value is the integer 0 or 1.
struct Number {
  union {
    std::int64_t integer = 0;
    double real;
  };
  bool is_real = false;

  static Number of_integer(std::int64_t value) {
    Number number;
    number.integer = value;
    return number;
  }
  static Number of_real(double value) {
    Number number;
    number.real = value;
    number.is_real = true;
    return number;
  }
  double as_real() const { return is_real ? real : static_cast<double>(integer); }
  bool is_true() const { return is_real ? real != 0 : integer != 0; }
};

// `number` as an element: rounded once to a float type, wrapped to an integer type.
Bits to_bits(Number number, DType type);

// Functions of numbers. The result is real if an operand is, unless a comment says otherwise.
enum class Fn : std::uint8_t {
  // Leaves of an Expr.
  constant,
  size,
  stride,
  address,
  scalar,
  workspace,
  multiprocessors,
  cluster_limit,
  variable,
  // As in Python, but integers wrap at 64 bits, and a zero divisor gives 0 (integers) or what IEEE 754 does (reals).
  add,
  multiply,
  floor_divide,
  modulo,
  power,  // of integers, a negative exponent truncates to 0 unless the base is 1 or -1
  minimum,
  maximum,  // propagate NaN
  negate,
  abs,
  // Integer results.
  less,
  less_equal,
  equal,
  to_integer,  // truncates and saturates; NaN gives 0
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  bit_width,
  // Real results.
  to_real,
  divide,
  copysign,
  sqrt,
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
  floor,
  ceil,
  trunc,
  rint,
  // (condition, if true, if false); both sides have one kind.
  select,
  fma,
};

std::string_view fn_name(Fn fn);

// The function's value. Operands that it does not take are ignored.
Number apply(Fn fn, Number a, Number b = {}, Number c = {});

}  // namespace frit
