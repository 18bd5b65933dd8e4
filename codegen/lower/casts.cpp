#include "codegen/lower/casts.h"

#include <fmt/core.h>

namespace frit {
namespace {

using namespace kir;

Term real_literal(DType type, double value) { return literal(type, encode_float(type, value)); }

// An element in the type that it is computed in.
Term widened(const Operand& source) {
  const DType type = source.variable->type;
  if (!is_narrow_float(type)) return source.at();
  if (type != e4m3) return call(fmt::format("from_{}", dtype_name(type)), {source.at()});
  // The instruction converts a pair, which the neighbouring element shares.
  if (source.variable->kind != Variable::Kind::words) return call("from_e4m3_pair", {source.at(), number(0)});
  return call("from_e4m3", {address(source.variable, number(0)), source.position()});
}

// A narrow float is rounded from f32. A value that f32 cannot hold is first rounded to odd, so that the two
// roundings equal one.
Term to_f32_for_narrowing(DType from, const Term& value) {
  if (from == f64) return call("to_odd", {value});
  if (is_float(from)) return value;
  return dtype_bits(from) <= 16 ? kir::convert(f32, value) : call("integer_to_odd", {value});
}

// Applies the options that are no more than a change to the value before it is rounded.
Term adjusted(Term value, DType held, DType to, const Rounding& rounding) {
  if (to == e8m0) return value;
  const FloatFormat& format = float_format(to);
  if (rounding.overflow == Overflow::saturate && dtype_bits(to) > 8)
    value = call("limited", {value, real_literal(held, format.max)});
  if (rounding.overflow == Overflow::non_finite && to == e2m1) value = call("positive_past_e2m1", {value});
  if (rounding.underflow == Underflow::flush) {
    const double least_kept = format.min_normal() - (held == to ? 0 : format.min_subnormal() / 2);
    value = call("flushed", {value, real_literal(held, least_kept)});
  }
  if (rounding.underflow == Underflow::clamp)
    value = call("raised", {value, real_literal(held, format.min_subnormal())});
  return value;
}

std::string packer(DType type, const Rounding& rounding) {
  if (dtype_bits(type) == 16 || type == e2m1) return fmt::format("pack_{}", dtype_name(type));
  if (type == e8m0) return fmt::format("pack_e8m0<{}, {}>", rounding.saturates(type), rounding.down);
  return fmt::format("pack_{}<{}>", dtype_name(type), rounding.saturates(type));
}

Value narrow(LowerContext& context, const Node& cast, std::string_view name, const Value& source) {
  Values values(context);
  const DType from = cast.operands[0]->type;
  const int per_word = 32 / dtype_bits(cast.type);
  const std::size_t count = source.size();
  const std::size_t words = (count + per_word - 1) / per_word;
  Value wide = source;
  if (from != f32 || cast.rounding != Rounding{}) {
    const Term prepared = to_f32_for_narrowing(from, widened(values.operand(source)));
    wide = values.define("", f32, count, adjusted(prepared, f32, cast.type, cast.rounding));
  }
  if (count > 1) wide.resize(words * per_word, values.constant(f32, 0));
  const Operand ready = values.operand(wide);
  std::vector<Term> arguments;
  arguments.reserve(per_word);
  for (int k = 0; k < per_word; ++k) arguments.push_back(ready.at(scaled(each(), per_word, k)));
  const Variable* packed = values.make(Variable::Kind::words, name, cast.type, words);
  context.add(ForEach{packed, call(packer(cast.type, cast.rounding), std::move(arguments))});
  return elements_of(packed, count);
}

// Every fp8 value is an f16 and a bf16, so whole words convert with no rounding to think of.
bool widens_words(const Node& cast, std::size_t count) {
  const DType from = cast.operands[0]->type;
  return (from == e4m3 || from == e5m2) && (cast.type == f16 || cast.type == bf16) && cast.rounding == Rounding{} &&
         count % 4 == 0;
}

Value widen_words(LowerContext& context, const Node& cast, std::string_view name, const Value& source) {
  Values values(context);
  const DType from = cast.operands[0]->type;
  const Variable* bytes = values.packed("", from, 1, words_of(source))[0].variable;
  const Term pair = call(fmt::format("{}_to_f16x2", dtype_name(from)),
                         {word(bytes, infix(each(), "/", number(2))), infix(each(), "%", number(2))});
  const Variable* pairs = values.make(Variable::Kind::words, name, cast.type, source.size() / 2);
  context.add(ForEach{pairs, cast.type == f16 ? pair : call("f16x2_to_bf16x2", {pair})});
  return elements_of(pairs, source.size());
}

Term converted(const Node& cast, const Term& value) {
  const DType from = compute_type(cast.operands[0]->type);
  const DType to = cast.type;
  if (to == boolean) return infix(value, "!=", number(0));
  if (is_float(from) && !is_float(to)) return call(fmt::format("to_integer<{}>", dtype_name(to)), {value});
  if (!is_float(from) || !is_float(to)) return kir::convert(to, value);
  if (from == f32 && to == f64) return adjusted(kir::convert(f64, value), to, to, cast.rounding);
  const Term ready = adjusted(value, from, to, cast.rounding);
  return from == to ? ready : kir::convert(f32, ready);
}

}  // namespace

Value lower_cast(LowerContext& context, const Node& cast, std::string_view name, const Value& source) {
  if (cast.op == Op::cast && widens_words(cast, source.size())) return widen_words(context, cast, name, source);
  if (cast.op == Op::cast && is_narrow_float(cast.type)) return narrow(context, cast, name, source);
  Values values(context);
  const Operand operand = values.operand(source);
  return values.define(name, cast.type, source.size(),
                       cast.op == Op::bitcast ? call(fmt::format("bitcast<{}>", dtype_name(cast.type)), {operand.at()})
                                              : converted(cast, widened(operand)));
}

}  // namespace frit
