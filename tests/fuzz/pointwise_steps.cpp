#include <algorithm>
#include <cstring>

#include "support/text.h"
#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

enum class Zero : std::uint8_t {
  passes,   // the sign of a zero operand can only change that of a zero result
  shows,    // it can change more
  is_open,  // the result's is unspecified
};

// How the bound on whole numbers follows from the operands' bounds.
enum class Whole : std::uint8_t { unknown, sum, product };

struct Exact {
  const char* text;
  Kind kind = Kind::any;
  Whole whole = Whole::unknown;
  Zero zero = Zero::passes;
};

constexpr Exact kArithmetic[] = {
    {"$a + $b", Kind::any, Whole::sum},
    {"$a - $b", Kind::any, Whole::sum},
    {"$a * $b", Kind::any, Whole::product},
    {"$a / $b", Kind::any, Whole::unknown, Zero::shows},
    {"maximum($a, $b)", Kind::any, Whole::sum, Zero::is_open},
    {"minimum($a, $b)", Kind::any, Whole::sum, Zero::is_open},
};

constexpr Exact kOtherExact[] = {
    {"-$a", Kind::number, Whole::sum},
    {"abs($a)", Kind::number, Whole::sum},
    {"sign($a)", Kind::number, Whole::sum, Zero::is_open},
    {"relu($a)", Kind::number, Whole::sum, Zero::is_open},
    {"square($a)", Kind::number},
    {"sqrt($a)"},
    {"reciprocal($a)", Kind::real, Whole::unknown, Zero::shows},
    {"floor($a)", Kind::real, Whole::sum},
    {"ceil($a)", Kind::real, Whole::sum},
    {"trunc($a)", Kind::real, Whole::sum},
    {"rint($a)", Kind::real, Whole::sum},
    {"round($a)", Kind::real, Whole::sum},
    {"isnan($a)"},
    {"isinf($a)"},
    {"isfinite($a)"},
    {"$a // $b", Kind::number, Whole::unknown, Zero::shows},
    {"$a % $b", Kind::number},
    {"$a // $b", Kind::integer},
    {"$a % $b", Kind::integer},
    {"$a ** $b", Kind::integer},
    {"fmax($a, $b)", Kind::number, Whole::sum, Zero::is_open},
    {"fmin($a, $b)", Kind::number, Whole::sum, Zero::is_open},
    // The sign of a computed NaN is unspecified.
    {"copysign($a, where(isnan($b), 1, $b))", Kind::real, Whole::sum, Zero::shows},
    {"fma($a, $b, $c)", Kind::real},
    {"lerp($a, $b, $c)", Kind::real},
    {"clip($a, $b, $c)", Kind::number, Whole::sum, Zero::is_open},
    {"where($m, $a, $b)", Kind::any, Whole::sum},
    {"where($a > $b, $a, $c)", Kind::any, Whole::sum},
    {"$a*$m + $b*(1-$m)", Kind::number, Whole::sum},
    {"$a < $b"},
    {"$a <= $b"},
    {"$a > $b"},
    {"$a >= $b"},
    {"$a == $b"},
    {"$a != $b"},
    {"~$a", Kind::integer},
    {"$a & $b", Kind::integer},
    {"$a | $b", Kind::integer},
    {"$a ^ $b", Kind::integer},
    {"$a << $b", Kind::integer},
    {"$a >> $b", Kind::integer},
    {"~$a", Kind::mask},
    {"$a & $b", Kind::mask},
    {"$a | $b", Kind::mask},
    {"$a ^ $b", Kind::mask},
};

struct Approximate {
  const char* text;
  const char* error;
};

// The documented bounds, and one more epsilon for the evaluator's own rounding.
constexpr const char* kFewUlp = "5*$E*abs($t) + $F";
constexpr const char* kExponential = "(9 + 2*abs($a))*$E*abs($t) + 128*$F";

constexpr Approximate kFunctions[] = {
    {"exp($a)", kExponential},
    {"sigmoid($a)", kExponential},
    {"silu($a)", kExponential},
    {"softplus($a)", kExponential},
    {"rsqrt($a)", kFewUlp},
    {"exp2($a)", kFewUlp},
    {"expm1($a)", kFewUlp},
    {"log($a)", kFewUlp},
    {"log2($a)", kFewUlp},
    {"log1p($a)", kFewUlp},
    {"sin($a)", kFewUlp},
    {"cos($a)", kFewUlp},
    {"tanh($a)", kFewUlp},
    {"erf($a)", kFewUlp},
    {"pow($a, $b)", kFewUlp},
    {"gelu($a)", "16*$E*abs($a) + 128*$F"},
    {"gelu($a, approximate=\"tanh\")", "16*$E*abs($a) + 128*$F"},
};

// Operations that may take approximate operands, whose error bounds are $A and $B.
constexpr Approximate kPropagating[] = {
    {"$a + $b", "$A + $B + $E*(abs($a) + abs($b))"},
    {"$a - $b", "$A + $B + $E*(abs($a) + abs($b))"},
    {"$a * $b", "$A*abs($b) + $B*abs($a) + $A*$B"},
    {"$a / $b", "where(abs($b) > 2*$B, 2*($A + abs($t)*$B + $F)/abs($b), inf)"},
    {"maximum($a, $b)", "$A + $B"},
};

void add_exact(Builder& builder, const Exact& op, const std::map<char, Value>& operands) {
  Draft draft{.text = std::string("$t = ") + op.text, .loose_zero = op.zero == Zero::is_open};
  if (op.whole != Whole::unknown) draft.whole_up_to = 1;
  for (const auto& [letter, value] : operands) {
    draft.words[letter] = op.zero == Zero::shows ? with_fixed_zero(value) : value.name;
    draft.loose_zero = draft.loose_zero || value.loose_zero;
    if (draft.whole_up_to && value.whole_up_to) {
      const double so_far = *draft.whole_up_to;
      draft.whole_up_to = op.whole == Whole::sum ? so_far + *value.whole_up_to : so_far * *value.whole_up_to;
    } else {
      draft.whole_up_to.reset();
    }
  }
  builder.add(draft);
}

void arithmetic(Builder& builder) {
  const Value a = builder.pick({.may_be_approximate = true});
  const Value b = builder.partner(a, {a.approximate ? Kind::real : Kind::any, 0, is_float(a.type)});
  const bool swapped = builder.random.percent(35);
  combine(builder, swapped ? b : a, swapped ? a : b);
}

void other_exact(Builder& builder) {
  const Exact op = builder.random.among(kOtherExact);
  const Value a = builder.pick({op.kind});
  std::map<char, Value> operands{{'a', a}};
  if (std::strstr(op.text, "$b") != nullptr) operands['b'] = builder.partner(a, {op.kind});
  if (std::strstr(op.text, "$c") != nullptr) operands['c'] = builder.partner(a, {op.kind});
  if (std::strstr(op.text, "$m") != nullptr) operands['m'] = builder.partner(a, {Kind::mask});
  add_exact(builder, op, operands);
}

void approximate_function(Builder& builder) {
  const Approximate op = builder.random.among(kFunctions);
  const Value a = builder.pick({Kind::real});
  Draft draft{.text = fmt::format("$t = {}", op.text),
              .words = {{'a', with_fixed_zero(a)}},
              .error = fmt::format("$t_e = where(isnan($t), 0, {})", op.error)};
  if (std::strstr(op.text, "$b") != nullptr) draft.words['b'] = with_fixed_zero(builder.partner(a, {Kind::real}));
  builder.add(draft);
}

void cast(Builder& builder) {
  const Value a = builder.pick({});
  const DType type = builder.random_type(Kind::any);
  std::string options;
  if (is_narrow_float(type) && builder.random.percent(30)) {
    options = builder.random.among({", saturate=True", ", saturate=False", ", underflow=\"flush\"",
                                    ", underflow=\"clamp\"", ", saturate=False, underflow=\"flush\""});
  }
  Draft draft{.text = fmt::format("$t = {}({}{})", dtype_name(type), a.name, options), .loose_zero = a.loose_zero};
  if (a.whole_up_to && dtype_bits(type) >= 16 && options.empty()) draft.whole_up_to = 2 * *a.whole_up_to;
  builder.add(draft);
}

void bitcast(Builder& builder) {
  const Value a = builder.pick({Kind::number});
  DType type = builder.random_type(Kind::number);
  const bool may_resize = a.rank() > 0 && builder.random.percent(25);
  while (!may_resize && dtype_bits(type) != dtype_bits(a.type)) type = builder.random_type(Kind::number);
  // The bits of a computed NaN are unspecified.
  const char* operand = is_float(a.type) ? "where(isnan($a), 1, $a)" : "$a";
  builder.add({fmt::format("$t = bitcast({}, {})", operand, dtype_name(type)), {{'a', with_fixed_zero(a)}}});
}

void update(Builder& builder) {
  const Value base = builder.pick({});
  const Value value = builder.partner(base, {});
  const char* text = builder.random.among({"$t[...] = $b", "$t += $b", "$t *= $b", "$t -= $b"});
  builder.add_store(base, true, {.text = text, .words = {{'b', value.name}}, .loose_zero = value.loose_zero});
}

constexpr Step kSteps[] = {{30, arithmetic}, {36, other_exact}, {9, approximate_function},
                           {14, cast},       {3, bitcast},      {8, update}};

}  // namespace

void combine(Builder& builder, const Value& a, const Value& b) {
  if (!a.approximate && !b.approximate)
    return add_exact(builder, builder.random.among(kArithmetic), {{'a', a}, {'b', b}});
  const Approximate op = builder.random.among(kPropagating);
  builder.add({.text = fmt::format("$t = {}", op.text),
               .words = {{'a', a.name}, {'b', b.name}, {'A', error_of(a)}, {'B', error_of(b)}},
               .error = fmt::format("$t_e = {} + 2*$E*abs($t) + $F", op.error)});
}

std::span<const Step> pointwise_steps() { return kSteps; }

}  // namespace frit::fuzz
