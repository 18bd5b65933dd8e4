#include "codegen/casts.h"

#include "support/text.h"

namespace frit {
namespace {

std::string real_literal(DType type, double value) { return literal(type, encode_float(type, value)); }

// An element in the type that it is computed in.
std::string widened(const Operand& source, std::string_view i) {
  const DType type = source.variable->type;
  if (!is_narrow_float(type)) return source.at(i);
  if (type != e4m3) return fmt::format("from_{}({})", c_type(type), source.at(i));
  // The instruction converts a pair, which the neighbouring element shares.
  if (source.variable->form != Variable::Form::words) return fmt::format("from_e4m3_pair({}, 0)", source.at(i));
  return fmt::format("from_e4m3({}, {})", source.variable->name, source.position(i));
}

// A narrow float is rounded from f32. A value that f32 cannot hold is first rounded to odd, so that the two
// roundings equal one.
std::string to_f32_for_narrowing(DType from, const std::string& value) {
  if (from == f64) return fmt::format("to_odd({})", value);
  if (is_float(from)) return value;
  return dtype_bits(from) <= 16 ? fmt::format("f32({})", value) : fmt::format("integer_to_odd({})", value);
}

// Applies the options that are no more than a change to the value before it is rounded.
std::string adjusted(std::string value, DType held, DType to, const Rounding& rounding) {
  if (to == e8m0) return value;
  const FloatFormat& format = float_format(to);
  if (rounding.overflow == Overflow::saturate && dtype_bits(to) > 8) {
    value = fmt::format("limited({}, {})", value, real_literal(held, format.max));
  }
  if (rounding.overflow == Overflow::non_finite && to == e2m1) value = fmt::format("positive_past_e2m1({})", value);
  if (rounding.underflow == Underflow::flush) {
    const double least_kept = format.min_normal() - (held == to ? 0 : format.min_subnormal() / 2);
    value = fmt::format("flushed({}, {})", value, real_literal(held, least_kept));
  }
  if (rounding.underflow == Underflow::clamp) {
    value = fmt::format("raised({}, {})", value, real_literal(held, format.min_subnormal()));
  }
  return value;
}

std::string packer(DType type, const Rounding& rounding) {
  if (dtype_bits(type) == 16 || type == e2m1) return fmt::format("pack_{}", c_type(type));
  if (type == e8m0) return fmt::format("pack_e8m0<{}, {}>", rounding.saturates(type), rounding.down);
  return fmt::format("pack_{}<{}>", c_type(type), rounding.saturates(type));
}

Value narrow(KernelContext& context, const Node* node, const Value& source) {
  Values& values = context.values;
  const DType from = node->operands[0]->type;
  const std::size_t per_word = 32 / dtype_bits(node->type);
  const std::size_t count = source.size();
  const std::size_t words = (count + per_word - 1) / per_word;
  const std::string prepared =
      adjusted(to_f32_for_narrowing(from, widened(values.operand(source), "i")), f32, node->type, node->rounding);
  Value wide = from == f32 && node->rounding == Rounding{} ? source : values.define("", f32, count, prepared);
  if (count > 1) wide.resize(words * per_word, values.constant(f32, 0));
  const Operand ready = values.operand(wide);
  std::vector<std::string> arguments;
  for (std::size_t k = 0; k < per_word; ++k) {
    arguments.push_back(ready.at(k == 0 ? fmt::format("{} * i", per_word) : fmt::format("{} * i + {}", per_word, k)));
  }
  const std::string name = values.fresh(context.graph.name(node));
  context.writer.line("u32 {0}[{1}]; EACH({1}) {0}[i] = {2}({3});", name, words, packer(node->type, node->rounding),
                      join(arguments));
  return values.all_of(values.add({name, node->type, Variable::Form::words}), count);
}

// Every fp8 value is an f16 and a bf16, so whole words convert with no rounding to think of.
bool widens_words(const Node* node, std::size_t count) {
  const DType from = node->operands[0]->type;
  return (from == e4m3 || from == e5m2) && (node->type == f16 || node->type == bf16) && node->rounding == Rounding{} &&
         count % 4 == 0;
}

Value widen_words(KernelContext& context, const Node* node, const Value& source) {
  Values& values = context.values;
  const std::string bytes = values.fresh("");
  const std::string name = values.fresh(context.graph.name(node));
  const std::string pair = fmt::format("{}_to_f16x2({}[i / 2], i % 2)", c_type(node->operands[0]->type), bytes);
  context.writer.line("const u32 {}[] = {{{}}};", bytes, join(values.words(source)));
  context.writer.line("u32 {0}[{1}]; EACH({1}) {0}[i] = {2};", name, source.size() / 2,
                      node->type == f16 ? pair : fmt::format("f16x2_to_bf16x2({})", pair));
  return values.all_of(values.add({name, node->type, Variable::Form::words}), source.size());
}

std::string converted(const Node* node, const std::string& value) {
  const DType from = compute_type(node->operands[0]->type);
  const DType to = node->type;
  if (to == boolean) return value + " != 0";
  if (is_float(from) && !is_float(to)) return fmt::format("to_integer<{}>({})", c_type(to), value);
  if (!is_float(from) || !is_float(to)) return fmt::format("{}({})", c_type(to), value);
  if (from == f32 && to == f64) return adjusted(fmt::format("f64({})", value), to, to, node->rounding);
  const std::string ready = adjusted(value, from, to, node->rounding);
  return from == to ? ready : fmt::format("f32({})", ready);
}

}  // namespace

Value emit_cast(KernelContext& context, const Node* node, const Value& source) {
  if (widens_words(node, source.size())) return widen_words(context, node, source);
  if (node->op == Op::cast && is_narrow_float(node->type)) return narrow(context, node, source);
  const Operand operand = context.values.operand(source);
  const std::string text = node->op == Op::bitcast ? fmt::format("bitcast<{}>({})", c_type(node->type), operand.at())
                                                   : converted(node, widened(operand, "i"));
  return context.values.define(context.graph.name(node), node->type, source.size(), text);
}

}  // namespace frit
