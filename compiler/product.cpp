#include "compiler/product.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/access.h"
#include "compiler/rules.h"
#include "compiler/shapes.h"
#include "compiler/sites.h"

namespace frit {
namespace {

bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }

// Whether f16 and bf16 both hold every value.
bool fits_any_half(DType type) { return dtype_bits(type) <= 8 && type != e8m0; }

// The narrowest type that the target multiplies and that changes no value of either operand.
DType multiplied_type(const Node* product, const Target& target) {
  for (DType half : {f16, bf16}) {
    const auto fits = [&](const Node* operand) { return operand->type == half || fits_any_half(operand->type); };
    if (product->type == f32 && (half == f16 || target.capability >= 80) &&
        std::all_of(product->operands.begin(), product->operands.end(), fits)) {
      return half;
    }
  }
  return product->type;
}

// sm_90 and sm_100 take the instruction too, but widen its operands anew for each one.
bool multiplies_fp8(const Target& target) { return target.capability == 89 || target.capability / 10 == 12; }

const Node* under_views(const Node* node) {
  while (node->op == Op::reshape || (node->op == Op::view && !is_gather(node))) node = node->operands[0];
  return node;
}

// What it takes to get an operand, which a tiled product does again for each tile that needs it.
struct Cost {
  bool has_anchor = false;
  int maps = 0;  // other than casts
  int inputs = 0;
  int bits = 0;  // of an element of its largest input
};

Cost cost_of(const Node* operand) {
  Cost cost;
  double largest = 0;
  for (const Node* node : reachable({&operand, 1}, is_anchor)) {
    cost.has_anchor |= is_anchor(node);
    cost.maps += is_map(node->op) && node->op != Op::cast && node->op != Op::bitcast && node->rank() > 0 ? 1 : 0;
    if (node->op != Op::input) continue;
    ++cost.inputs;
    if (nominal_count(node->shape) > largest)
      std::tie(largest, cost.bits) = std::pair(nominal_count(node->shape), dtype_bits(node->type));
  }
  return cost;
}

class ProductScheduler {
 public:
  ProductScheduler(const Tiling& tiling, const ScheduleContext& context)
      : tiling_(tiling), context_(context), shape_env_(context.shape_env), revision_(shape_env_.revision()) {}

  Scheduled run() {
    Scheduled result = choose();
    return is_stale() ? Scheduled{} : result;
  }

 private:
  bool is_stale() const { return shape_env_.revision() != revision_; }

  Scheduled choose() {
    for (const Node* anchor : tiling_.anchors) {
      for (const Node* operand : is_product(anchor) ? anchor->operands : std::vector<const Node*>()) {
        if (cost_of(operand).has_anchor) spill(under_views(operand), "a matrix product needs all of it");
      }
    }
    if (edits_.empty()) spill_side_anchors();
    if (!edits_.empty()) return {.edits = edits_};
    if (!is_pointwise_on_products()) return spill_products("what uses it is not pointwise on a tile of the product");
    std::vector<ProductPlan> plans;
    for (const Node* product : tiling_.anchors) {
      if (!is_stale()) plans.push_back(plan_for(product));
    }
    if (is_stale() || !edits_.empty()) return {.edits = edits_};
    if (std::ssize(plans) > rules::kMaxFusedProducts || plans.front() != plans.back() ||
        std::ssize(plans) * byte_count(tiling_.main->type, plans[0].result_count()) >
            rules::row_cache_limit(context_.target))
      return spill_products("its tiles do not fit on the chip with those of another product");
    return build(plans[0]);
  }

  void spill(const Node* node, const char* reason) { edits_.spills[node->id] = reason; }

  bool is_spilled(const Node* node) const {
    return std::any_of(tiling_.writes.begin(), tiling_.writes.end(), [&](const Write& write) {
      return write.value == node && context_.is_temporary(write.parameter);
    });
  }

  // A scale that a reduction gives is less to pass through the workspace than the product that it multiplies.
  void spill_side_anchors() {
    std::vector<const Node*> others = tiling_.anchors;
    std::erase_if(others, is_product);
    const std::vector<const Node*> before = reachable(others);
    if (std::any_of(before.begin(), before.end(), is_product)) return;
    std::vector<const Node*> roots;
    for (const Write& write : tiling_.writes) {
      for (const Node* source : write.sources()) roots.push_back(source);
    }
    for (const Node* node : reachable(roots, is_anchor)) {
      if (is_anchor(node) && !is_product(node) && !is_spilled(node)) spill(node, "a matrix product's tiles share it");
    }
  }

  // One at a time, since the rest may then fuse.
  Scheduled spill_products(const char* reason) {
    std::unordered_map<const Node*, int> uses = tiling_.count_uses();
    for (const Node* anchor : tiling_.anchors) {
      if (!is_product(anchor) || (is_spilled(anchor) && uses[anchor] == 1)) continue;
      spill(anchor, reason);
      break;
    }
    return {.edits = edits_};
  }

  bool is_pointwise_on_products() const {
    const Node* main = tiling_.main;
    const auto is_like_main = [&](const Node* anchor) {
      const auto agrees = [&](const Factor& factor) { return factor.place(anchor) == factor.place(main); };
      return is_product(anchor) && anchor->shape == main->shape &&
             std::all_of(tiling_.factors.begin(), tiling_.factors.end(), agrees);
    };
    return is_product(main) && tiling_.is_one_pass() &&
           std::all_of(tiling_.anchors.begin(), tiling_.anchors.end(), is_like_main);
  }

  ProductPlan::Operand read_as(const Node* product, int side, DType type) {
    const Node* operand = product->operands[side];
    const int line_axis = product->rank() - 2 + side;
    const int depth_axis = product->rank() - 1 - side;
    const int dense = dense_axis(operand, context_.memory);
    ProductPlan::Operand result{type, dense != line_axis};
    const int vector = kVectorBytes * 8 / dtype_bits(type);
    if (!context_.memory.has_vectors() || (dense != line_axis && dense != depth_axis)) return result;
    if (!shape_env_.choose_multiple(operand->shape[dense], vector)) return result;
    result.vector = vector;
    result.is_copied =
        operand->type == type && under_views(operand)->op == Op::input && context_.target.capability >= 80;
    return result;
  }

  ProductPlan plan_for(const Node* product) {
    const Expr depth = product->operands[0]->shape.back();
    const DType type = multiplied_type(product, context_.target);
    const bool few_rows = shape_env_.prefer(less_equal(product->shape[product->rank() - 2], rules::kFewRows));
    // Steps that are all whole need no bounds checks.
    if (context_.memory.has_vectors()) shape_env_.choose_multiple(depth, rules::kProductDepth);
    ProductPlan plan;
    for (int side = 0; side < 2 && !is_stale(); ++side) plan.operands[side] = read_as(product, side, type);
    if (is_stale()) return plan;
    const bool streams = few_rows && can_stream(plan, product);
    for (int side = 0; side < 2; ++side) {
      const Cost cost = cost_of(product->operands[side]);
      if ((cost.maps > 0 || cost.inputs > 2) && !(streams && side == 1 && cost.maps <= rules::kMaxStreamedMaps))
        spill(under_views(product->operands[side]), "each tile of a matrix product would work it out again");
    }
    if (streams) {
      plan_streamed(plan, product);
    } else {
      keep_fp8(plan, product);
      if (!is_stale()) plan_tiled(plan, product, few_rows);
    }
    // A row's bits depend on how its depth is divided.
    if (!is_stale() && edits_.empty() && !context_.options.batch_invariant &&
        shape_env_.prefer(less(2 * rules::kProductChunk, depth)) &&
        shape_env_.prefer(less_equal(2 * tiles(product, plan.lines), context_.target.multiprocessors))) {
      shape_env_.choose_multiple(depth, rules::kProductChunk);
      edits_.splits[product->id] = rules::kProductChunk;
    }
    return plan;
  }

  static Expr tiles(const Node* product, const std::array<int, 2>& lines) {
    Shape counts = product->shape;
    for (int side = 0; side < 2; ++side) {
      Expr& count = counts[product->rank() - 2 + side];
      count = ceil_div(count, lines[side]);
    }
    return frit::product(counts);
  }

  bool can_stream(const ProductPlan& plan, const Node* product) const {
    const auto& [rows, weights] = plan.operands;
    return !context_.options.batch_invariant && rows.type != product->type && rows.along_depth && rows.vector > 1 &&
           weights.vector > 1;
  }

  // Each warp takes a part of the depth, and no warp waits for another until the end.
  void plan_streamed(ProductPlan& plan, const Node* product) {
    auto& [rows, weights] = plan.operands;
    rows.is_copied = weights.is_copied = false;
    const int weight_bits = cost_of(product->operands[1]).bits;
    const bool is_narrow = weight_bits <= 8 && cost_of(product->operands[0]).bits <= 16;
    if (is_narrow && weights.along_depth && shape_env_.choose_multiple(product->operands[0]->shape.back(), 16))
      rows.vector = weights.vector = 16;
    plan.lines = {rules::kFewRows, weights.along_depth ? 32 : 64};
    plan.warps = {1, 1};
    const bool has_room = context_.target.capability >= 80 && tiling_.anchors.size() == 1;
    plan.depth_warps = weights.along_depth ? 8 : has_room ? 16 : 4;
    // A thread has 128 bytes of weights in flight, and four threads share a column.
    const int per_thread = weights.along_depth ? 2 * weights.vector : is_narrow ? 16 : 8;
    plan.depth = plan.depth_warps * 4 * per_thread;
  }

  // ldmatrix cannot transpose bytes.
  void keep_fp8(ProductPlan& plan, const Node* product) {
    for (int side = 0; side < 2; ++side) {
      const ProductPlan::Operand& operand = plan.operands[side];
      if (!is_fp8(product->operands[side]->type) || !operand.along_depth || operand.vector == 1) return;
    }
    if (!multiplies_fp8(context_.target) || !shape_env_.choose_multiple(product->operands[0]->shape.back(), 16)) return;
    for (int side = 0; side < 2 && !is_stale(); ++side)
      plan.operands[side] = read_as(product, side, product->operands[side]->type);
  }

  void plan_tiled(ProductPlan& plan, const Node* product, bool few_rows) {
    const Target& target = context_.target;
    const int bits = dtype_bits(plan.operands[0].type);
    int held_bits = 0;  // what waits in registers for each element of the depth
    bool has_vectors = true;
    for (int side = 0; side < 2; ++side) {
      held_bits += plan.operands[side].is_copied ? 0 : std::max(8, cost_of(product->operands[side]).bits);
      has_vectors &= plan.operands[side].vector > 1;
    }
    plan.lines = {64, 64};
    plan.warps = {2, 2};
    // The results of all the products must fit in shared memory and in registers.
    const bool adds_apart = bits == 8 && target.capability == 89;
    const int halvings =
        (bits >= 32 || adds_apart || target.capability < 80 ? 1 : 0) + (tiling_.anchors.size() > 1 ? 1 : 0);
    const std::array<int, 2> large = {128, 128 >> halvings};
    if (few_rows) {
      plan.lines[0] = rules::kFewRows;
      plan.warps = {1, 4};
    } else if (has_vectors && held_bits <= 32 && bits < 64 && halvings < 2 &&
               shape_env_.prefer(both(less(64, minimum(product->shape.back(), product->shape[product->rank() - 2])),
                                      less_equal(target.multiprocessors, tiles(product, large))))) {
      plan.lines = large;
    }
    // Chips with about 100 KiB of shared memory need shallower steps to run two blocks at once.
    const bool has_room = target.capability == 80 || target.shared_bytes > 200 * 1024;
    const bool is_deep = few_rows || (has_room && has_vectors && bits < 32 && held_bits <= 16);
    plan.depth = (is_deep ? 128 : 64) * 8 / bits;
    plan.stages = !plan.operands[0].is_copied && !plan.operands[1].is_copied ? 2 : plan.lines == large ? 3 : 4;
    // Bytes that are widened on their way still come 16 at a time, if every thread has that many.
    for (int side = 0; side < 2; ++side) {
      ProductPlan::Operand& operand = plan.operands[side];
      if (operand.vector == 8 && operand.along_depth && cost_of(product->operands[side]).bits <= 8 && is_deep &&
          !few_rows && exact_div(product->operands[0]->shape.back(), 16)) {
        operand.vector = 16;
      }
    }
  }

  // The layout of the pointwise work. A trip of its rows is a slice of the tile.
  Scheduled build(const ProductPlan& plan) {
    const Node* main = tiling_.main;
    std::vector<SharedSpread> spreads(3, {{.outer = true, .end = 1}});
    for (const Factor& factor : tiling_.factors) {
      SharedSpread& shared = spreads[std::max(0, factor.place(main)->axis + 3 - main->rank())];
      shared.factors.push_back(&factor);
      shared.spread.end = shared.spread.end * factor.extent;
    }
    Spread& rows = spreads[1].spread;
    Spread& columns = spreads[2].spread;
    const int per_thread = plan.lines[0] * plan.lines[1] / plan.threads();
    int vector = kVectorBytes;
    for (const Write& write : tiling_.writes)
      vector = std::min(vector, kVectorBytes * 8 / dtype_bits(write.value->type));
    const Expr& fastest = spreads[2].factors.back()->extent;
    vector = std::gcd<std::int64_t>(std::min({vector, per_thread, 8}), fastest.as_int().value_or(0));
    columns.vector = context_.memory.has_vectors() && shape_env_.choose_multiple(fastest, vector) ? vector : 1;
    if (is_stale()) return {};
    columns.thread_bits = plan.lines[1] / columns.vector - 1;
    rows.thread_bits = (plan.threads() - 1) & ~columns.thread_bits;
    rows.registers = std::min(per_thread / columns.vector, 2);
    const std::string description = fmt::format(
        "matrix product in {} {} tensor cores, {} x {} tiles, {}", dtype_name(plan.operands[0].type),
        plan.operands[0].type == main->type ? "without" : "on", plan.lines[0], plan.lines[1],
        plan.stages == 0 ? "weights streamed once" : fmt::format("{} stages of {}", plan.stages, plan.depth));
    Scheduled result = build_section(tiling_, {spreads, plan.threads(), 0, description}, context_);
    if (result.sections.empty()) return spill_products("its users divide their work in different ways");
    result.sections[0].product = plan;
    result.sections[0].blocks = tiles(main, plan.lines);
    return result;
  }

  const Tiling& tiling_;
  const ScheduleContext& context_;
  ShapeEnv& shape_env_;
  int revision_;
  Edits edits_;
};

}  // namespace

Scheduled schedule_product(const Tiling& tiling, const ScheduleContext& context) {
  return ProductScheduler(tiling, context).run();
}

bool is_better_as_sum(const Node& product, const CompilerOptions& options, ShapeEnv& shape_env) {
  const auto is_wide = [](const Node* operand) { return dtype_bits(operand->type) > 16; };
  const bool is_one_wide_row = !options.batch_invariant && product.shape[product.rank() - 2] == 1 &&
                               std::any_of(product.operands.begin(), product.operands.end(), is_wide);
  return product.operands[0]->shape.back() == 0 || product.shape.back() == 1 || is_one_wide_row ||
         shape_env.prefer(less_equal(product.shape.back(), rules::kTinyFactor));
}

const Node* as_sum_of_terms(Graph& graph, const Node& product) {
  const int depth_axis = product.rank();
  Shape terms = product.shape;
  terms.push_back(product.operands[0]->shape.back());
  std::vector<const Node*> factors;
  for (int side = 0; side < 2; ++side) {
    std::vector<Subscript> subscripts(product.rank());
    for (int axis = 0; axis < product.rank(); ++axis) subscripts[axis].axis = axis;
    subscripts[product.rank() - 1 - side].axis = depth_axis;
    factors.push_back(graph.view(graph.cast(product.operands[side], product.type), terms, subscripts));
  }
  return graph.reduce(Op::add, graph.map(Op::multiply, factors), {depth_axis});
}

}  // namespace frit
