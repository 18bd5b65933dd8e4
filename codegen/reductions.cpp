#include "codegen/reductions.h"

#include <algorithm>

#include "codegen/maps.h"

namespace frit {
namespace {

// From here on it is cheaper for each lane to read one warp's result than for all to read all.
constexpr int kPartialsWorthShuffling = 16;

std::string spell_combine(Op op, DType type, std::string a, std::string b) {
  const std::string operands[] = {std::move(a), std::move(b)};
  return spell_map(op, type, operands, false);
}

std::string as_lambda(Op op, DType type) {
  return fmt::format("[]({0} a, {0} b) -> {0} {{ return {1}; }}", c_type(type), spell_combine(op, type, "a", "b"));
}

std::string as_tree(std::span<const std::string> terms,
                    const std::function<std::string(const std::string&, const std::string&)>& combine) {
  const std::size_t half = terms.size() / 2;
  return half == 0 ? terms[0] : combine(as_tree(terms.first(half), combine), as_tree(terms.subspan(half), combine));
}

// The intrinsic that combines a whole warp in one instruction; empty if there is none.
std::string_view warp_intrinsic(const KernelContext& context, const SplitLayout& split, Op op, DType type) {
  if (context.target.capability < 80 || is_float(type) || dtype_bits(type) > 32) return "";
  // Lanes that hold copies do no harm to a maximum.
  if (((split.combined_bits | (op == Op::add ? 0 : split.unused_bits)) & kLaneBits) != kLaneBits) return "";
  switch (op) {
    case Op::add: return "__reduce_add_sync";
    case Op::maximum:
    case Op::bit_or: return "__reduce_max_sync";
    case Op::minimum:
    case Op::bit_and: return "__reduce_min_sync";
    default: return "";
  }
}

}  // namespace

SplitLayout split_layout(const Section& section, const Site& site) {
  const std::vector<int>& axes = site.node->axes;
  SplitLayout split{.unused_bits = section.tile_bits};
  for (int axis : axes) split.combined_axes |= axis_bit(axis);
  for (Spread spread : site.layout) {
    split.unused_bits &= ~spread.thread_bits;
    if (!spread.outer && (split.combined_axes & axis_bit(spread.parts[0].place.axis)) != 0) {
      split.combined_bits |= spread.thread_bits;
      continue;
    }
    for (Spread::Part& part : spread.parts) {
      if (site.node->op == Op::reduce)
        part.place.axis -= std::popcount(split.combined_axes & (axis_bit(part.place.axis) - 1));
    }
    split.kept.push_back(std::move(spread));
  }
  return split;
}

void combine_threads(KernelContext& context, const Section& section, const SplitLayout& split, Op op, DType type,
                     const std::string& name, std::size_t count) {
  Writer& writer = context.writer;
  const std::uint32_t lanes = split.combined_bits & kLaneBits;
  const std::uint32_t warps = split.combined_bits & ~kLaneBits;
  const std::string combine = as_lambda(op, type);
  if (const std::string_view intrinsic = warp_intrinsic(context, split, op, type); !intrinsic.empty() && lanes != 0) {
    writer.line("EACH({0}) {1}[i] = {2}(~0u, {1}[i]);", count, name, intrinsic);
  } else if (lanes != 0) {
    writer.line("EACH({0}) {1}[i] = across_lanes<{2:#x}>({1}[i], {3});", count, name, lanes, combine);
  }
  if (warps == 0) return;
  const std::uint32_t others = (section.threads - 1) & ~split.combined_bits;
  const int partials = 1 << std::popcount(warps);
  const int pitch = partials << std::popcount(others);
  const Expr first = thread_digit(others) * partials;
  const std::string shared = writer.fresh("partial");
  const Expr writes = is_first_thread(lanes);
  const std::string test = lanes == 0 ? "" : fmt::format("if ({}) ", context.indices.spell_all({&writes, 1}));
  writer.line("__shared__ __align__(16) {} {}[{}][{}];", c_type(type), shared, count, pitch);
  writer.line("EACH({}) {}{}[i][{}] = {}[i];", count, test, shared, context.indices.spell(first + thread_digit(warps)),
              name);
  writer.line("__syncthreads();");
  if (partials >= kPartialsWorthShuffling && std::popcount(lanes) >= std::popcount(warps)) {
    const std::uint32_t readers = lowest_bits(lanes, std::popcount(warps));
    const std::string own = context.indices.spell(first + thread_digit(readers));
    return writer.line("EACH({}) {}[i] = across_lanes<{:#x}>({}[i][{}], {});", count, name, readers, shared, own,
                       combine);
  }
  writer.line("EACH({}) {}[i] = fold<{}>(&{}[i][{}], {});", count, name, partials, shared, context.indices.spell(first),
              combine);
}

std::int64_t combine_in_first_thread(KernelContext& context, const Section& section, std::uint32_t bits,
                                     const Node* reduce, const Accumulators& totals) {
  constexpr int kAtOnce = 4;
  const std::size_t count = totals.results().size();
  const std::string& name = totals.variable()->name;
  combine_threads(context, section, {.combined_bits = bits & kLaneBits}, reduce->combine, reduce->type, name, count);
  if (bits <= kLaneBits) return 0;
  context.writer.line("into_first_warp<{:#x}, {}, {}>({}, {});", bits & ~kLaneBits, kAtOnce, section.threads, name,
                      as_lambda(reduce->combine, reduce->type));
  return byte_count(reduce->type, kAtOnce * section.threads);
}

Accumulators::Accumulators(KernelContext& context, const Node* reduce, std::span<const Point> points)
    : context_(context), reduce_(reduce) {
  for (const Point& point : points) {
    if (result_of(point) == results_.size()) results_.push_back(without_axes(point, reduce->axes));
  }
  const std::string name = context.values.fresh(context.graph.name(reduce));
  const std::string start =
      literal(reduce->type, to_bits(*identity_of(reduce->combine, reduce->type).constant(), reduce->type));
  context.writer.line("{0} {1}[{2}]; EACH({2}) {1}[i] = {3};", c_type(reduce->type), name, results_.size(), start);
  variable_ = context.values.add({name, reduce->type, Variable::Form::array});
}

std::size_t Accumulators::result_of(const Point& point) const {
  const Fingerprint result = without_axes(point, reduce_->axes).fingerprint();
  return std::find_if(results_.begin(), results_.end(), [&](const Point& p) { return p.fingerprint() == result; }) -
         results_.begin();
}

bool Accumulators::sums_products() const {
  return reduce_->combine == Op::add && is_float(reduce_->type) && reduce_->operands[0]->op == Op::multiply;
}

bool Accumulators::compares_halves() const {
  const Node* source = reduce_->operands[0];
  const bool compares = reduce_->combine == Op::maximum || reduce_->combine == Op::minimum;
  return compares && context_.target.capability >= 80 && source->op == Op::cast && source->type == f32 &&
         source->rounding == Rounding{} && (source->operands[0]->type == f16 || source->operands[0]->type == bf16);
}

std::vector<const Node*> Accumulators::sources() const {
  return sums_products() || compares_halves() ? reduce_->operands[0]->operands : reduce_->operands;
}

std::string Accumulators::next_total(const std::string& total, std::span<const Value> sources, std::size_t first,
                                     std::size_t end) const {
  const Op op = reduce_->combine;
  if (sums_products()) {
    std::string text = total;
    for (std::size_t i = first; i < end; ++i) {
      const std::string operands[] = {sources[0][i].text(), sources[1][i].text(), text};
      text = spell_map(Op::fma, reduce_->type, operands, false);
    }
    return text;
  }
  Value elements(sources[0].begin() + static_cast<int>(first), sources[0].begin() + static_cast<int>(end));
  const auto combine = [&](const std::string& a, const std::string& b) {
    const std::string text = spell_combine(op, reduce_->type, a, b);
    return op == Op::maximum || op == Op::minimum ? text : "(" + text + ")";
  };
  if (!compares_halves()) {
    std::vector<std::string> terms;
    for (const Element& element : elements) terms.push_back(element.text());
    return spell_combine(op, reduce_->type, total, as_tree(terms, combine));
  }
  if (elements.size() % 2 != 0) elements.push_back(elements.back());
  const std::string_view type = c_type(elements[0].variable->type);
  const std::string pair = as_tree(context_.values.words(elements), [&](const std::string& a, const std::string& b) {
    return fmt::format("{}_{}x2({}, {})", op_info(op).name, type, a, b);
  });
  return combine(total, fmt::format("{0}_of_pair<from_{1}>({2})", op_info(op).name, type, pair));
}

void Accumulators::add(std::span<const Point> points, std::span<const Value> sources, int vector,
                       std::uint64_t combined_axes) {
  for (std::size_t first = 0, end = 0; first < points.size(); first = end) {
    const std::size_t result = result_of(points[first]);
    const std::vector<Expr> tests = points[first].tests(combined_axes);
    for (end = first + 1; end < points.size() && end % vector != 0; ++end) {
      if (result_of(points[end]) != result || points[end].tests(combined_axes) != tests) break;
    }
    const std::string total = variable_->at(std::to_string(result));
    const std::string next = next_total(total, sources, first, end);
    const std::string test = context_.indices.spell_all(tests);
    context_.writer.line("{} = {};", total, test.empty() ? next : fmt::format("{} ? {} : {}", test, next, total));
  }
}

}  // namespace frit
