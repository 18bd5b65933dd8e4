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

bool is_count(const Node* value, DType half) {
  const std::optional<Range> range = small_range(value);
  return range && range->low >= 0 && range->high < counting_base(half);
}

Term in_both_halves(DType half, double value) { return literal(u32, encode_float(half, value) * 0x10001); }

std::vector<Term> pairwise(std::string_view op, DType half, std::vector<Term> left, const std::vector<Term>& right) {
  for (std::size_t i = 0; i < left.size(); ++i)
    left[i] = call(fmt::format("{}_{}x2", op, dtype_name(half)), {left[i], right[i]});
  return left;
}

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
    for (const Node* part : reachable_within_stage({&product, 1})) noted_.insert(part);
  }
}

void Unpacker::note(const Node* map, std::span<const Value> sources, const Value& result) {
  if (!noted_.contains(map)) return;
  for (std::size_t i = 0; i < result.size(); ++i) operands_[result[i]] = {sources.front()[i], sources.back()[i]};
}

std::optional<Value> Unpacker::origins(const Value& value, int operand) const {
  Value found;
  for (const Element& element : value) {
    if (!operands_.contains(element)) return std::nullopt;
    found.push_back(operands_.at(element)[operand]);
  }
  return found;
}

std::optional<Value> Unpacker::emit(const Node* map, const Value& source) const {
  if (!narrowings_.contains(map) || source.size() % 2 != 0) return std::nullopt;
  const Node* product = under_views(map->operands[0]);
  std::array<std::vector<Term>, 2> factors;
  for (int side = 0; side < 2; ++side) {
    const std::optional<Value> wide = origins(source, side);
    const std::optional<Value> narrow = wide ? origins(*wide, 0) : std::nullopt;
    if (!narrow) return std::nullopt;
    factors[side] = in_pairs(under_views(product->operands[side])->operands[0], *narrow, map->type);
  }
  return Values(context_).packed(context_.graph.name(map), map->type, source.size(),
                                 pairwise("multiply", map->type, factors[0], factors[1]));
}

// Of a value that the half type holds.
std::vector<Term> Unpacker::in_pairs(const Node* node, const Value& value, DType half) const {
  const auto filled = [&](double number) { return std::vector(value.size() / 2, in_both_halves(half, number)); };
  const Node* source = under_views(node);
  if (node->type == half) return words_of(value);
  if (node->type == e2m1) {
    // The two have the same bits where the half type is least, but for the bias of the exponent.
    std::vector<Term> words;
    for (std::size_t i = 0; i < value.size(); i += 2) {
      words.push_back(call(fmt::format("spread_e2m1<{}>", float_format(half).mantissa_bits),
                           {infix(value[i].term(), "|", infix(value[i + 1].term(), "<<", number(4)))}));
    }
    return pairwise("multiply", half, words, filled(1 / float_format(half).min_normal()));
  }
  if (is_count(node, half))
    return pairwise("subtract", half, counted(node, value, half), filled(static_cast<double>(counting_base(half))));
  const std::optional<Range> range = small_range(node);
  const std::optional<Value> left = origins(value, 0), right = origins(value, 1);
  if (source->op == Op::subtract && range && range->low < 0 && left && right && is_count(source->operands[0], half) &&
      is_count(source->operands[1], half))
    return pairwise("subtract", half, counted(source->operands[0], *left, half),
                    counted(source->operands[1], *right, half));
  return words_of(lower_cast(context_, {.op = Op::cast, .type = half, .operands = {node}}, "", value));
}

// Pairs of counting_base() plus the value. A field of bits, `word >> shift & mask`, takes two instructions for a pair.
std::vector<Term> Unpacker::counted(const Node* integer, const Value& value, DType half) const {
  const Term base = in_both_halves(half, static_cast<double>(counting_base(half)));
  const Node* masked = under_views(integer);
  const std::optional<Bits> mask =
      masked->op == Op::bit_and ? simplifier::constant_bits(masked->operands[1]) : std::nullopt;
  const bool is_field = mask && *mask <= UINT8_MAX && under_views(masked->operands[0])->op == Op::shift_right &&
                        dtype_bits(masked->type) <= 32;
  const std::optional<Value> shifted = is_field ? origins(value, 0) : std::nullopt;
  const std::optional<Value> packed = shifted ? origins(*shifted, 0) : std::nullopt;
  const std::optional<Value> shifts = shifted ? origins(*shifted, 1) : std::nullopt;
  std::vector<Term> words;
  for (std::size_t i = 0; i < value.size(); i += 2) {
    if (packed && shifts) {
      words.push_back(call("two_fields", {(*packed)[i].term(), (*shifts)[i].term(), (*packed)[i + 1].term(),
                                          (*shifts)[i + 1].term(), literal(u32, *mask * 0x10001), base}));
    } else {
      const Term upper = infix(kir::convert(u32, value[i + 1].term()), "<<", number(16));
      words.push_back(infix(infix(kir::convert(u32, value[i].term()), "|", upper), "|", base));
    }
  }
  return words;
}

}  // namespace frit
