#include "codegen/product_loop.h"

#include <algorithm>

#include "codegen/casts.h"
#include "support/text.h"

namespace frit {
namespace {

// thread / first % count, for powers of two.
Expr thread_field(int first, int count) { return thread_digit(first * (count - 1)); }

// Whether the value is 0 where its loads are switched off.
bool keeps_zeros(const Node* value) {
  const std::vector<const Node*> nodes = reachable({&value, 1});
  return std::all_of(nodes.begin(), nodes.end(), [](const Node* node) {
    const bool moves = node->op == Op::input || node->op == Op::view || node->op == Op::reshape;
    return (moves || node->op == Op::cast) && node->type != e8m0;
  });
}

class LoopEmitter {
 public:
  LoopEmitter(KernelContext& context, const ProductPlan& plan, Puller& puller, const Node* product, Expr batch,
              const std::array<Expr, 2>& tile)
      : context_(context),
        writer_(context.writer),
        indices_(context.indices),
        plan_(plan),
        puller_(puller),
        product_(product),
        tile_(tile),
        depth_(product->operands[0]->shape.back()),
        step_(indices_.variable("step", {0, INT64_MAX}, kPositionTag)),
        never_(indices_.variable("false", {0, 1}, kPositionTag)),
        totals_(writer_.fresh("totals")) {
    corner_.index.resize(product->rank());
    for (int axis = product->rank() - 3; axis >= 0; --axis) {
      const Expr quotient = axis == 0 ? 0 : floor_div(batch, product->shape[axis]);
      corner_.index[axis] = batch - quotient * product->shape[axis];
      batch = quotient;
    }
  }

  std::string run() {
    writer_.line("{} {}[{}][{}][4] = {{}};", c_type(product_->type), totals_, plan_.lines[0] / plan_.warps[0] / 16,
                 plan_.lines[1] / plan_.warps[1] / 8);
    plan_.stages == 0 ? stream() : pipeline();
    return totals_;
  }

 private:
  const Expr& line_count(int side) const { return product_->shape[product_->rank() - 2 + side]; }

  // A fragment has a place for every point, so one that is never in range is switched off and not dropped.
  void require(Point& point, const Expr& test, std::uint64_t axes) const {
    if (!point.require(test, axes)) point.require(never_, kNoAxis);
  }

  Point point(int side, const Expr& line, const Expr& k) const {
    Point result = corner_;
    const int depth_axis = product_->rank() - 1 - side;
    result.index[product_->rank() - 2 + side] = line;
    result.index[depth_axis] = step_ * plan_.depth + k;
    if (!has_whole_steps()) {
      require(result, less(result.index[depth_axis], depth_), kNoAxis);
    } else if (plan_.stages != 0) {
      require(result, less(step_, floor_div(depth_, plan_.depth)), kNoAxis);  // a pipeline runs ahead
    }
    return result;
  }

  bool has_whole_steps() const { return exact_div(depth_, plan_.depth).has_value(); }

  // The operand in the type that is multiplied, and 0 past the end of the depth.
  Value pull(int side, const std::vector<Point>& points) {
    const Node* operand = product_->operands[side];
    const DType type = plan_.operands[side].type;
    Value value = puller_.pull(operand, points);
    const Node widening{.op = Op::cast, .type = type, .operands = {operand}, .id = operand->id};
    if (operand->type != type) value = emit_cast(context_, &widening, value);
    if (has_whole_steps() || keeps_zeros(operand)) return value;
    std::vector<std::vector<Choice>> choices;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const std::string test = indices_.spell_all(points[i].tests(kNoAxis));
      choices.push_back({{test, value[i]}, {"", context_.values.constant(type, 0)}});
    }
    return context_.values.select("", type, choices);
  }

  void for_steps(const Expr& first, const Expr& end, const std::function<void()>& body) {
    const std::string limit = indices_.spell(end);
    writer_.line("#pragma unroll 1");
    writer_.open(fmt::format("for ({} step = {}; step < {}; ++step)", indices_.type(), indices_.spell(first), limit));
    puller_.in_scope(body);
    writer_.close();
  }

  std::string instruction() const {
    const DType left = plan_.operands[0].type;
    return dtype_bits(left) == 8 ? fmt::format("mma_fp8<{}, {}>", left == e5m2, plan_.operands[1].type == e5m2)
                                 : fmt::format("mma_{}", c_type(left));
  }

  // A sum does not care which elements of the depth a lane has, so each takes whole vectors, as memory holds them.
  void stream() {
    const bool along_depth = plan_.operands[1].along_depth;
    const int count = plan_.depth / plan_.depth_warps / 4;
    const int run = along_depth ? plan_.operands[1].vector : count;
    const auto words = [&](int side) {
      const int lines = plan_.lines[side] / 8;
      const bool interleaves = side == 1 && !along_depth;
      const auto position = [&](int line, int i) { return interleaves ? i * lines + line : line * count + i; };
      std::vector<Point> points(static_cast<std::size_t>(lines) * count);
      for (int n = 0; n < lines * count; ++n) {
        const int line = n / count, i = n % count;
        const Expr group = thread_field(4, 8);
        const Expr own = tile_[side] * plan_.lines[side] + (interleaves ? group * lines + line : group + 8 * line);
        const Expr k = (depth_warp(plan_) * count + i / run * run) * 4 + thread_field(1, 4) * run + i % run;
        Point& next = points[position(line, i)] = point(side, own, k);
        if (!exact_div(line_count(side), plan_.lines[side]))
          require(next, less(own, line_count(side)), axis_bit(product_->rank() - 2 + side));
      }
      const Value value = pull(side, points);
      Value by_line;
      for (int n = 0; n < lines * count; ++n) by_line.push_back(value[position(n / count, n % count)]);
      return join(context_.values.words(by_line));
    };
    for_steps(0, ceil_div(depth_, plan_.depth), [&] {
      const std::string columns = words(1);
      const std::string rows = words(0);
      writer_.line("const u32 rows[] = {{{}}};", rows);
      writer_.line("const u32 columns[] = {{{}}};", columns);
      writer_.line("multiply_words<{}>({}, rows, columns);", instruction(), totals_);
    });
  }

  // A thread's part in bringing one step of an operand to shared memory.
  struct Fill {
    std::string tile;                 // its C++ type
    std::vector<Point> points;        // vector by vector
    std::vector<std::string> places;  // for each piece of up to 16 bytes, its offset in a stage
  };

  // Lines past the last repeat it: that needs no check in the loop, and their results are never stored.
  Expr line_in_range(int side, const Expr& in_tile, int unit) {
    const Expr wanted = tile_[side] * (plan_.lines[side] / unit) + in_tile;
    if (exact_div(line_count(side), plan_.lines[side])) return wanted * unit;
    const std::string name = writer_.fresh("line");
    const std::string text = indices_.spell(wanted);
    writer_.line("const {0} {1} = min({2}, {0}({3}));", indices_.type(), name, text,
                 indices_.spell(floor_div(line_count(side), unit) - 1));
    return indices_.variable(name, {0, INT64_MAX}, kPositionTag) * unit;
  }

  Fill plan_fill(int side) {
    const auto& [type, along_depth, vector, is_copied] = plan_.operands[side];
    Fill fill{writer_.fresh(side == 0 ? "Left" : "Right")};
    writer_.line("using {} = Tile<{}, {}, {}, {}, {}>;", fill.tile, c_type(type), plan_.lines[side], plan_.depth,
                 along_depth, side == 0 ? 0 : plan_.tile_bytes(0));
    const int threads_along = (along_depth ? plan_.depth : plan_.lines[side]) / vector;
    const int threads_across = plan_.threads() / threads_along;
    const Expr along = thread_field(1, threads_along);
    const Expr across = thread_field(threads_along, threads_across);
    const std::string own = writer_.fresh("own");
    const std::string coordinates[] = {indices_.spell(across), indices_.spell(along * vector)};
    writer_.line("const u32 {} = {}::offset({}, {});", own, fill.tile, coordinates[along_depth ? 0 : 1],
                 coordinates[along_depth ? 1 : 0]);
    const Expr first_line = along_depth ? 0 : line_in_range(side, along, vector);
    for (int first = 0; first < (along_depth ? plan_.lines[side] : plan_.depth); first += threads_across) {
      const Expr line = along_depth ? line_in_range(side, across + first, 1) : first_line;
      for (int i = 0; i < vector; ++i)
        fill.points.push_back(along_depth ? point(side, line, along * vector + i)
                                          : point(side, line + i, across + first));
      for (int i = 0; i < vector; i += kVectorBytes * 8 / dtype_bits(type)) {
        fill.places.push_back(
            fmt::format("{}::at({}, {}, {})", fill.tile, own, along_depth ? first : i, along_depth ? i : first));
      }
    }
    return fill;
  }

  // Returns false if the vectors turn out not to be whole and aligned in memory.
  bool start_copies(int side, const Fill& fill) {
    if (!plan_.operands[side].is_copied) return false;
    std::vector<Point> points = fill.points;
    const Node* node = product_->operands[side];
    for (; node->op != Op::input; node = node->operands[0]) {
      const std::vector<AxisGroup> groups = reshape_groups(node->shape, node->operands[0]->shape);
      for (Point& next : points)
        next = node->op == Op::view ? through_subscripts(next, node->subscripts) : through_reshape(next, node, groups);
    }
    const std::vector<std::string> sources = puller_.accesses.whole_vectors(node->parameter, points);
    for (std::size_t i = 0; i < sources.size(); ++i)
      writer_.line("copy_async(next + {}, {});", fill.places[i], sources[i]);
    return !sources.empty();
  }

  void put_through_registers(int side, const Fill& fill) {
    const Value value = pull(side, fill.points);
    const auto vector = static_cast<std::int64_t>(value.size() / fill.places.size());
    for (std::size_t i = 0; i < fill.places.size(); ++i) {
      writer_.line("put_shared<{}>(next + {}, {{{}}});", byte_count(plan_.operands[side].type, vector), fill.places[i],
                   join(context_.values.words(std::span(value).subspan(i * vector, vector))));
    }
  }

  // `step` is the one being fetched, which is stages - 1 ahead of the one being multiplied. Loads go to the top of a
  // scope, so those through registers are in flight during the multiplication too.
  void pipeline() {
    const Fill fills[] = {plan_fill(0), plan_fill(1)};
    const bool copies = plan_.operands[0].is_copied || plan_.operands[1].is_copied;
    const auto fetch = [&](const std::string& meanwhile) {
      const bool started[] = {start_copies(0, fills[0]), start_copies(1, fills[1])};
      if (copies) writer_.line("commit_copies();");
      if (!meanwhile.empty()) writer_.line("{}", meanwhile);
      for (int side = 0; side < 2; ++side) {
        if (!started[side]) put_through_registers(side, fills[side]);
      }
    };
    const auto wait = [&](int pending) {
      if (copies) writer_.line("wait_for_copies<{}>();", pending);
      writer_.line("__syncthreads();");
    };
    const std::string tiles = fmt::format("{}, {}", fills[0].tile, fills[1].tile);
    const std::string function = plan_.operands[0].type == product_->type
                                     ? fmt::format("multiply_plainly<{}>", tiles)
                                     : fmt::format("multiply_tiles<{}, {}>", tiles, instruction());
    const std::string row = indices_.spell(first_line_of_warp(plan_, 0));
    const std::string column = indices_.spell(first_line_of_warp(plan_, 1));
    const int ahead = plan_.stages - 1;
    writer_.open("");
    writer_.line("i32 current = 0, next = 0;");
    for_steps(0, ahead, [&] {
      fetch("");
      writer_.line("next += {};", plan_.stage_bytes());
    });
    for_steps(ahead, ceil_div(depth_, plan_.depth) + ahead, [&] {
      wait(ahead - 1);
      fetch(fmt::format("{}({}, current, {}, {});", function, totals_, row, column));
      writer_.line("next = current;");
      writer_.line("current = current == {} ? 0 : current + {};", ahead * plan_.stage_bytes(), plan_.stage_bytes());
    });
    writer_.close();
    wait(0);
  }

  KernelContext& context_;
  Writer& writer_;
  Indices& indices_;
  const ProductPlan& plan_;
  Puller& puller_;
  const Node* product_;
  std::array<Expr, 2> tile_;
  Expr depth_;
  Expr step_;
  Expr never_;
  std::string totals_;
  Point corner_;  // with the batch's coordinates
};

}  // namespace

std::string emit_product_loop(KernelContext& context, const ProductPlan& plan, Puller& puller, const Node* product,
                              const Expr& batch, const std::array<Expr, 2>& tile) {
  return LoopEmitter(context, plan, puller, product, batch, tile).run();
}

Expr first_line_of_warp(const ProductPlan& plan, int side) {
  return thread_field(side == 0 ? 32 * plan.warps[1] : 32, plan.warps[side]) * (plan.lines[side] / plan.warps[side]);
}

Expr depth_warp(const ProductPlan& plan) { return thread_field(32 * plan.warps[0] * plan.warps[1], plan.depth_warps); }

}  // namespace frit
