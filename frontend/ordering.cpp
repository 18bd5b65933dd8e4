#include "frontend/ordering.h"

#include <algorithm>
#include <unordered_set>

#include "frontend/pointwise.h"
#include "frontend/shapes.h"
#include "ir/combiner.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

using Arguments = std::span<const Value>;

Tensor as_operand(Context& context, const Value& value) {
  const Tensor x = to_tensor(context, value);
  return to_operand(context, x, x.type);
}

void require_i32_indices(Context& context, const Expr& extent) {
  if (!context.require(less_equal(extent, INT32_MAX), "the axis must be short enough for i32 indices"))
    fail("an axis of size {} is too long for i32 indices", context.show(extent));
}

Shape with_extent(Shape shape, int axis, const Expr& extent) {
  shape[axis] = extent;
  return shape;
}

// (x, axis): a value like one element of x along the axis, which equals no other value.
Value stand_in(Context& context, Arguments a) {
  const Tensor x = as_operand(context, a[0]);
  const Node* zeros = context.graph.full(with_extent(x.shape(), context.axis(a[1], x.rank()), 1), 0, x.node->type);
  return Tensor{context.marks.add(context.graph, zeros, {}), x.type};
}

// Turns what a function has made of stand-ins into a combiner, if it works element by element.
class CombinerReader {
 public:
  CombinerReader(Context& context, Nodes stand_ins, Nodes results)
      : context_(context), stand_ins_(std::move(stand_ins)), results_(std::move(results)) {}

  // Returns false if the function does more than maps and broadcasts.
  bool find_steps() {
    const int first = std::ranges::min(stand_ins_, {}, &Node::id)->id;
    std::unordered_set<const Node*> varying(stand_ins_.begin(), stand_ins_.end());
    const auto varies = [&](const Node* node) { return varying.contains(node); };
    for (const Node* node : reachable(results_, [&](const Node* each) { return each->id <= first; })) {
      if (std::ranges::none_of(node->operands, varies)) continue;
      if (!is_map(node->op) && !only_repeats(node)) return false;
      varying.insert(steps_.emplace_back(node));
    }
    Nodes used = results_;
    for (const Node* step : steps_) used.insert(used.end(), step->operands.begin(), step->operands.end());
    for (const Node* node : used) {
      if (!varies(node) && scalar_of(node) == nullptr && std::ranges::count(captured_, node) == 0)
        captured_.push_back(node);
    }
    return std::ranges::none_of(captured_, [](const Node* node) { return is_narrow_float(node->type); });
  }

  // The tensors from outside that the function uses. Each becomes one more component, which the combiner hands on.
  const Nodes& captured() const { return captured_; }

  std::shared_ptr<const Graph> combiner(const Nodes& operands) const {
    std::vector<DType> types;
    for (const Node* operand : operands) types.push_back(operand->type);
    return make_combiner(types, [&](Graph& graph, const Nodes& earlier, const Nodes& later) {
      const std::size_t count = results_.size();
      std::unordered_map<const Node*, const Node*> image;
      for (std::size_t i = 0; i < 2 * count; ++i) image[stand_ins_[i]] = i < count ? earlier[i] : later[i - count];
      for (std::size_t i = 0; i < captured_.size(); ++i) image[captured_[i]] = later[count + i];
      const auto image_of = [&](const Node* node) {
        return image.contains(node) ? image.at(node) : graph.scalar(scalar_of(node)->value, node->type);
      };
      for (const Node* step : steps_) {
        Node copy{.op = step->op, .type = step->type, .rounding = step->rounding};
        for (const Node* operand : step->operands) copy.operands.push_back(image_of(operand));
        image[step] = is_map(step->op) ? graph.add(std::move(copy)) : copy.operands[0];
      }
      Nodes results = later;
      std::ranges::transform(results_, results.begin(), image_of);
      return results;
    });
  }

 private:
  bool only_repeats(const Node* node) const {
    if (context_.marks.route(node) != nullptr) return true;
    if (node->op != Op::view || is_gather(node) || node->rank() != node->operands[0]->rank()) return false;
    for (int axis = 0; axis < node->rank(); ++axis) {
      const Expr& extent = node->operands[0]->shape[axis];
      const bool is_whole =
          node->subscripts[axis] == Subscript::along(axis) && context_.same(extent, node->shape[axis]);
      if (!is_whole && !context_.same(extent, 1)) return false;
    }
    return true;
  }

  static const Node* scalar_of(const Node* node) {
    while (node->op == Op::view && !is_gather(node)) node = node->operands[0];
    return node->op == Op::scalar ? node : nullptr;
  }

  Context& context_;
  Nodes stand_ins_, results_;
  Nodes steps_, captured_;
};

// (xs, the stand-ins of two stretches, what the function made of those, axis, reverse). None unless the function works
// element by element.
Value scan(Context& context, Arguments a) {
  Nodes operands, stand_ins, results;
  std::vector<DType> types;
  for (const Value& item : *a[0].items()) {
    operands.push_back(as_operand(context, item).node);
    results.push_back(to_operand(context, (*a[2].items())[types.size()], item.element_type()).node);
    types.push_back(item.element_type());
    if (operands.back()->rank() != operands[0]->rank()) return None{};
  }
  for (const Value& item : *a[1].items()) stand_ins.push_back(item.get<Tensor>()->node);
  const int rank = operands[0]->rank(), axis = context.axis(a[3], rank);
  CombinerReader reader(context, stand_ins, results);
  if (!reader.find_steps()) return None{};

  const Nodes given = operands;
  operands.insert(operands.end(), reader.captured().begin(), reader.captured().end());
  broadcast_together(context, operands);
  const Nodes scanned = add_scan(context.graph, reader.combiner(operands), operands, axis, context.truth(a[4]));
  std::vector<Value> items;
  for (std::size_t i = 0; i < given.size(); ++i) {
    // A component that was broadcast gets its own shape back.
    std::vector<Subscript> subscripts(rank);
    for (int each = 0; each < rank; ++each) subscripts[each].axis = each;
    items.emplace_back(Tensor{context.graph.view(scanned[i], given[i]->shape, subscripts), types[i]});
  }
  return Sequence(std::move(items));
}

// (x, axis): the indices in descending order.
Value sort_indices(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  const int axis = context.axis(a[1], x.rank());
  require_i32_indices(context, x.shape()[axis]);
  const Node* keys = to_operand(context, x, x.type == boolean ? i32 : x.type).node;
  return Tensor{context.graph.top_k(keys, axis, x.shape()[axis]), i32};
}

// (sorted, values, right), of one integer type and one rank, along the last axis.
Value search(Context& context, Arguments a) {
  const Tensor sorted = to_tensor(context, a[0]), values = to_tensor(context, a[1]);
  const int axis = sorted.rank() - 1;
  const Expr& length = sorted.shape()[axis];
  require_i32_indices(context, length);
  const Node* rows = broadcast_to(context, sorted.node, with_extent(values.shape(), axis, length));
  const Node* right = broadcast_to(context, to_operand(context, a[2], boolean).node, values.shape());
  return Tensor{context.graph.search(rows, values.node, right, axis), i32};
}

// (keys, weights, target, axis)
Value cutoff(Context& context, Arguments a) {
  const Tensor keys = to_tensor(context, a[0]);
  const int axis = context.axis(a[3], keys.rank());
  require_i32_indices(context, keys.shape()[axis]);
  const Shape shape = with_extent(keys.shape(), axis, 1);
  const Node* weights = broadcast_to(context, to_operand(context, a[1], u64).node, keys.shape());
  const Node* target = broadcast_to(context, to_operand(context, a[2], u64).node, shape);
  return Tensor{
      context.graph.add(
          {.op = Op::cutoff, .type = i32, .shape = shape, .operands = {keys.node, weights, target}, .axes = {axis}}),
      i32};
}

// (op, x, axis, index, source). The index has the shape of x on the other axes, and the source is broadcast to it.
Value accumulate(Context& context, Arguments a) {
  const Tensor x = as_operand(context, a[1]), index = to_tensor(context, a[3]);
  Op op = find_op(*a[0].get<std::string_view>()).value_or(Op::add);
  if (x.type == boolean) op = op == Op::add || op == Op::maximum ? Op::bit_or : Op::bit_and;
  const int axis = context.axis(a[2], x.rank());
  const Node* indices = broadcast_to(context, index.node, with_extent(x.shape(), axis, index.shape()[axis]));
  const Node* source = broadcast_to(context, to_operand(context, a[4], x.type).node, indices->shape);
  std::vector<Subscript> subscripts(x.rank());
  for (int each = 0; each < x.rank(); ++each) subscripts[each].axis = each;
  subscripts[axis] = Subscript::by_operand(2);
  return Tensor{context.graph.accumulate(op, x.node, source, std::move(subscripts), {&indices, 1}), x.type};
}

Value assume_unique(Context& context, Arguments a) {
  const Tensor index = to_tensor(context, a[0]);
  return Tensor{context.graph.map(Op::assume_unique, {index.node}), index.type};
}

constexpr Primitive kPrimitives[] = {
    {"_stand_in", 2, 2, stand_in},
    {"_scan", 5, 5, scan},
    {"_sort_indices", 2, 2, sort_indices},
    {"_search", 3, 3, search},
    {"_cutoff", 4, 4, cutoff},
    {"_scatter", 5, 5, accumulate},
    {"_assume_unique", 1, 1, assume_unique},
};

}  // namespace

std::span<const Primitive> ordering_primitives() { return kPrimitives; }

}  // namespace frit::frontend
