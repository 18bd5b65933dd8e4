#include "codegen/reductions.h"

#include <algorithm>

#include "codegen/maps.h"

namespace frit {
namespace {

std::string spell_combine(Op op, DType type, std::string a, std::string b) {
  const std::string operands[] = {std::move(a), std::move(b)};
  return spell_map(op, type, operands, false);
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
  const std::string combine =
      fmt::format("[]({0} a, {0} b) -> {0} {{ return {1}; }}", c_type(type), spell_combine(op, type, "a", "b"));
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
  writer.line("EACH({}) {}[i] = fold<{}>(&{}[i][{}], {});", count, name, partials, shared, context.indices.spell(first),
              combine);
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

std::string Accumulators::combined(std::span<const Element> elements) const {
  if (elements.size() == 1) return elements[0].text();
  const std::size_t half = elements.size() / 2;
  const std::string text =
      spell_combine(reduce_->combine, reduce_->type, combined(elements.first(half)), combined(elements.subspan(half)));
  return reduce_->combine == Op::maximum || reduce_->combine == Op::minimum ? text : "(" + text + ")";
}

void Accumulators::add(std::span<const Point> points, const Value& value, int vector, std::uint64_t combined_axes) {
  for (std::size_t first = 0, end = 0; first < points.size(); first = end) {
    const std::size_t result = result_of(points[first]);
    const std::vector<Expr> tests = points[first].tests(combined_axes);
    for (end = first + 1; end < points.size() && end % vector != 0; ++end) {
      if (result_of(points[end]) != result || points[end].tests(combined_axes) != tests) break;
    }
    const std::string total = variable_->at(std::to_string(result));
    const std::string next =
        spell_combine(reduce_->combine, reduce_->type, total, combined(std::span(value).subspan(first, end - first)));
    const std::string test = context_.indices.spell_all(tests);
    context_.writer.line("{} = {};", total, test.empty() ? next : fmt::format("{} ? {} : {}", test, next, total));
  }
}

}  // namespace frit
