#include "codegen/lower/unpacking.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/casts.h"
#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

using namespace kir;

constexpr int kMaxDepth = 4;
constexpr std::int64_t kLarge = 1 << 20;

// The values that an integer can have, or nothing unless they are seen to be small.
std::optional<Range> small_range(const Node* value, int depth = 0) {
  value = under_views(value);
  if (!is_integer(value->type) || depth > kMaxDepth) return std::nullopt;
  const auto of = [&](int operand) { return small_range(value->operands[operand], depth + 1); };
  std::optional<Range> range;
  if (const std::optional<Bits> bits = simplifier::constant_bits(value)) {
    range = {decode_integer(value->type, *bits), decode_integer(value->type, *bits)};
  } else if (value->op == Op::cast) {
    range = of(0);
  } else if (value->op == Op::bit_and) {
    for (const std::optional<Range>& mask : {of(0), of(1)}) {
      if (mask && mask->low >= 0 && (!range || mask->high < range->high)) range = {0, mask->high};
    }
  } else if (value->op == Op::subtract || value->op == Op::shift_right) {
    const std::optional<Range> a = of(0), b = of(1);
    if (a && b && value->op == Op::subtract) range = {a->low - b->high, a->high - b->low};
    if (a && b && value->op == Op::shift_right && a->low >= 0 && b->low >= 0 && b->high < 8)
      range = {0, a->high >> b->low};
  }
  const bool is_narrow = dtype_bits(value->type) <= 16;
  const Range all = {std::max<std::int64_t>(integer_min(value->type), -kLarge),
                     is_narrow ? static_cast<std::int64_t>(integer_max(value->type)) : kLarge};
  if (range && range->low >= all.low && range->high <= all.high) return range;
  return is_narrow ? std::optional(all) : std::nullopt;
}

// From here to twice this, the half type's values are the whole numbers, so its mantissa counts them.
std::int64_t counting_base(DType half) { return std::int64_t{1} << float_format(half).mantissa_bits; }

bool fits_half(const Node* widening, DType half) {
  if (widening->op != Op::cast || widening->rounding != Rounding{}) return false;
  const std::optional<Range> range = small_range(widening->operands[0]);
  if (range) return std::max(-range->low, range->high) <= 2 * counting_base(half);
  return simplifier::is_exact_cast({.op = Op::cast, .type = half, .operands = widening->operands});
}

}  // namespace

Unpacker::Unpacker(LowerContext& context, const Schedule& schedule) : context_(context) {
  // Elsewhere the wide result is stored, which takes longer than any arithmetic.
  if (schedule.config.kind != ScheduleConfig::Kind::matmul) return;
  for (const Node* node : schedule.nodes) {
    const bool has_instruction = node->type == f16 || (node->type == bf16 && context.target.has(Feature::packed_bf16));
    if (node->op != Op::cast || !has_instruction || node->rounding != Rounding{}) continue;
    const Node* product = under_views(node->operands[0]);
    const auto fits = [&](const Node* factor) { return fits_half(under_views(factor), node->type); };
    if (product->op != Op::multiply || product->type != f32 || !std::ranges::all_of(product->operands, fits)) continue;
    narrowings_.insert(node);
    noted_.insert({product, under_views(product->operands[0]), under_views(product->operands[1])});
  }
}

void Unpacker::note(const Node* map, std::span<const Value> sources, const Value& result) {
  if (!noted_.contains(map)) return;
  for (std::size_t i = 0; i < result.size(); ++i) operands_[result[i]] = {sources.front()[i], sources.back()[i]};
}

std::optional<Value> Unpacker::emit(const Node* map, const Value& source) const {
  if (!narrowings_.contains(map) || source.size() % 2 != 0) return std::nullopt;
  std::array<Value, 2> factors;
  for (const Element& element : source) {
    const auto product = operands_.find(element);
    for (int side = 0; side < 2; ++side) {
      if (product == operands_.end() || !operands_.contains(product->second[side])) return std::nullopt;
      factors[side].push_back(operands_.at(product->second[side])[0]);
    }
  }
  const Node* product = under_views(map->operands[0]);
  std::vector<Term> words = in_pairs(under_views(product->operands[0]), factors[0], map->type);
  const std::vector<Term> others = in_pairs(under_views(product->operands[1]), factors[1], map->type);
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = call(fmt::format("multiply_{}x2", dtype_name(map->type)), {words[i], others[i]});
  return Values(context_).packed(context_.graph.name(map), map->type, source.size(), std::move(words));
}

std::vector<Term> Unpacker::in_pairs(const Node* widening, const Value& narrow, DType half) const {
  const Node* source = widening->operands[0];
  if (source->type == half) return words_of(narrow);
  const std::optional<Range> range = small_range(source);
  const std::int64_t base = counting_base(half);
  const bool counts = range && range->high - range->low < base && range->low <= 0;
  if (!counts && source->type != e2m1)
    return words_of(lower_cast(context_, {.op = Op::cast, .type = half, .operands = {source}}, "", narrow));
  const auto in_both_halves = [&](double value) { return literal(u32, encode_float(half, value) * 0x10001); };
  const int mantissa_bits = float_format(half).mantissa_bits;
  std::vector<Term> words;
  for (std::size_t i = 0; i < narrow.size(); i += 2) {
    if (counts) {
      const auto count = [&](const Element& element) {
        return scaled(kir::convert(u32, element.term()), 1, -range->low);
      };
      const Term pair = infix(count(narrow[i]), "|", infix(count(narrow[i + 1]), "<<", number(16)));
      words.push_back(call(fmt::format("subtract_{}x2", dtype_name(half)),
                           {infix(pair, "|", in_both_halves(static_cast<double>(base))),
                            in_both_halves(static_cast<double>(base - range->low))}));
    } else {
      // The two have the same bits where the half type is least, but for the bias of the exponent.
      const Term byte = infix(narrow[i].term(), "|", infix(narrow[i + 1].term(), "<<", number(4)));
      words.push_back(call(fmt::format("multiply_{}x2", dtype_name(half)),
                           {call(fmt::format("spread_e2m1<{}>", mantissa_bits), {byte}),
                            in_both_halves(1 / float_format(half).min_normal())}));
    }
  }
  return words;
}

}  // namespace frit
