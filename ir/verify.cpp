#include "ir/verify.h"

#include <algorithm>
#include <array>

#include "ir/matmul.h"
#include "support/error.h"

namespace frit {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, const ShapeEnv& shape_env) : graph_(graph), shape_env_(shape_env) {}

  void run() {
    for (const Node* node : graph_.live_nodes()) {
      node_ = node;
      check_node(*node);
    }
    std::vector<int> writes(graph_.parameters.size());
    for (const Result& result : graph_.results) {
      node_ = result.value;
      const PlanParameter& target = parameter(result.parameter);
      check(target.type == node_->type, "is a result, and its parameter has another type");
      check_shape(target.shape, node_->shape, "is a result, and its parameter has another shape");
      ++writes[result.parameter];
    }
    for (std::size_t i = 0; i < writes.size(); ++i) {
      if (writes[i] != (graph_.parameters[i].is_written() ? 1 : 0)) {
        fail_internal("the parameter '{}' has {} results", graph_.parameters[i].name, writes[i]);
      }
    }
  }

 private:
  void check(bool holds, std::string_view fault) const {
    if (holds) return;
    fail_internal("the {} node from {}:{} {}", op_info(node_->op).name, node_->position.line, node_->position.column,
                  fault);
  }

  bool may_hold(const Expr& condition) const {
    if (const std::optional<Number> value = shape_env_.example(condition)) return value->is_true();
    return shape_env_.known(condition).value_or(true);
  }
  bool may_equal(const Expr& a, const Expr& b) const { return a == b || may_hold(equal(a, b)); }

  void check_shape(const Shape& a, const Shape& b, std::string_view fault) const {
    check(a.size() == b.size(), fault);
    for (std::size_t axis = 0; axis < a.size(); ++axis) check(may_equal(a[axis], b[axis]), fault);
  }

  void check_arity(std::size_t least, std::size_t most) const {
    check(node_->operands.size() >= least && node_->operands.size() <= most, "has the wrong number of operands");
  }

  const PlanParameter& parameter(int index) const {
    check(index >= 0 && index < std::ssize(graph_.parameters), "names no parameter");
    return graph_.parameters[index];
  }

  void check_node(const Node& node) const {
    for (const Node* operand : node.operands) check(operand->id < node.id, "comes before an operand");
    for (const Expr& extent : node.shape) {
      check(!extent.is_real() && extent.as_int().value_or(0) >= 0, "has an extent that is no size");
    }
    check(node.rounding == Rounding{} || (node.op == Op::cast && is_float(node.type)), "cannot round");
    check(!node.rounding.down || node.type == e8m0, "cannot round down");
    switch (op_info(node.op).kind) {
      case OpKind::leaf: return check_leaf(node);
      case OpKind::map: return check_map(node);
      case OpKind::move: return check_move(node);
      case OpKind::collective: return check_collective(node);
    }
  }

  void check_collective(const Node& node) const {
    switch (node.op) {
      case Op::reduce:
      case Op::partial_reduce: return check_reduce(node);
      case Op::top_k:
      case Op::top_values: return check_top(node);
      case Op::matmul: return check_matmul(node);
      case Op::share:
        return check_shape({node.shape.begin() + 1, node.shape.end()}, node.operands.at(0)->shape,
                           "has the wrong shape");
      case Op::scan: return check_scan(node);
      case Op::histogram: return check_histogram(node);
      case Op::cutoff: return check_cutoff(node);
      default: check(false, "has no rule in the verifier");
    }
  }

  void check_leaf(const Node& node) const {
    check_arity(0, 0);
    if (node.op == Op::input) {
      const PlanParameter& source = parameter(node.parameter);
      check(source.is_tensor(), "reads a scalar");  // a later kernel may read what an earlier one put out
      check(source.type == node.type, "differs from its parameter in type");
      check_shape(source.shape, node.shape, "differs from its parameter in shape");
    } else if (node.op == Op::scalar) {
      check(node.rank() == 0, "has axes");
      check(!is_narrow_float(node.type) || node.value.constant().has_value(), "is a narrow float and no constant");
    } else if (node.op == Op::table) {
      check(product(node.shape) == node.elements.size(), "does not fill its shape");
    } else {
      check(node.rank() == 1 && (node.type == i32 || node.type == i64), "is not one axis of i32 or i64");
    }
  }

  void check_map(const Node& node) const {
    const OpInfo& info = op_info(node.op);
    check_arity(info.arity, info.arity);
    const DType type = node.operands.back()->type;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      check_shape(node.operands[i]->shape, node.shape, "differs from an operand in shape");
      check(node.operands[i]->type == (node.op == Op::where && i == 0 ? boolean : type), "mixes operand types");
    }
    check(accepts(node.op, type), "does not take its operands' type");
    if (node.op == Op::bitcast) {
      check(dtype_bits(type) == dtype_bits(node.type) && type != boolean && node.type != boolean,
            "changes the width, or involves bool");
    } else if (node.op != Op::cast) {
      check(node.type == (info.gives_bool ? boolean : type), "has the wrong type");
    }
  }

  void check_move(const Node& node) const {
    if (node.op == Op::search) return check_search(node);
    const bool stores = node.op == Op::store || node.op == Op::accumulate;
    check_arity(stores ? 2 : 1, node.op == Op::reshape ? 1 : SIZE_MAX);
    const Node& source = *node.operands[0];
    check(source.type == node.type, "changes the type");
    if (node.op == Op::view) {
      check_subscripts(node, node.shape, 1);
    } else if (stores) {
      if (node.op == Op::accumulate) check_combine(node);
      check(node.operands[1]->type == node.type, "stores another type");
      check_shape(source.shape, node.shape, "differs from its base in shape");
      check_subscripts(node, node.operands[1]->shape, 2);
    } else if (node.op == Op::reshape) {
      check(may_equal(product(source.shape), product(node.shape)), "changes the number of elements");
    } else {
      const int axis = only_axis(node);
      Expr total = 0;
      for (const Node* part : node.operands) {
        check(part->type == node.type, "joins different types");
        check_other_axes(node, *part, axis);
        total = total + part->shape[axis];
      }
      check(may_equal(total, node.shape[axis]), "is not as long as its parts");
    }
  }

  // `part` is the shape whose axes the subscripts follow.
  void check_subscripts(const Node& node, const Shape& part, int first_index) const {
    const Shape& whole = node.operands[0]->shape;
    check(node.subscripts.size() == whole.size(), "does not have one subscript for each axis");
    std::vector<int> followers(part.size()), readers(node.operands.size());
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      const Subscript& subscript = node.subscripts[axis];
      if (subscript.index >= 0) {
        check(subscript.index >= first_index && subscript.index < std::ssize(node.operands), "lacks an index tensor");
        ++readers[subscript.index];
        continue;
      }
      check(subscript.axis < std::ssize(part) && !subscript.start.is_real(), "has a malformed subscript");
      check(subscript.axis < 0 || ++followers[subscript.axis] == 1, "follows an axis twice");
      check_in_range(subscript, whole[axis], part);
    }
    for (std::size_t i = first_index; i < node.operands.size(); ++i) {
      check(readers[i] > 0 && is_integer(node.operands[i]->type), "has an operand that is no index tensor");
      check_shape(node.operands[i]->shape, part, "has an index tensor of the wrong shape");
    }
  }

  void check_in_range(const Subscript& subscript, const Expr& size, const Shape& part) const {
    const Expr extent = subscript.axis < 0 ? Expr(1) : part[subscript.axis];
    if (subscript.start == 0 && subscript.step == 1 && extent == size) return;
    const auto inside = [&](const Expr& at) { return may_hold(less_equal(0, at)) && may_hold(less(at, size)); };
    check((inside(subscript.start) && inside(subscript.start + (extent - 1) * subscript.step)) ||
              std::any_of(part.begin(), part.end(), [&](const Expr& other) { return may_equal(other, 0); }),
          "has a subscript out of range");
  }

  int only_axis(const Node& node) const {
    check(node.axes.size() == 1 && node.axes[0] >= 0 && node.axes[0] < node.rank(), "needs one of its axes");
    return node.axes[0];
  }

  void check_other_axes(const Node& node, const Node& operand, int axis) const {
    check(operand.rank() == node.rank(), "differs from an operand in rank");
    Shape expected = operand.shape;
    expected[axis] = node.shape[axis];
    check_shape(expected, node.shape, "differs from an operand on another axis");
  }

  void check_combine(const Node& node) const {
    const Op op = node.combine;
    const bool is_arithmetic = op == Op::add || op == Op::multiply || op == Op::maximum || op == Op::minimum;
    check(node.type == boolean ? op == Op::bit_and || op == Op::bit_or : is_arithmetic && accepts(op, node.type),
          "cannot combine its type that way");
  }

  void check_reduce(const Node& node) const {
    check_arity(1, 1);
    const Node& source = *node.operands[0];
    check_combine(node);
    check(source.type == node.type, "changes the type");
    Shape kept;
    if (node.op == Op::partial_reduce) kept.push_back(node.shape.at(0));
    std::size_t reduced = 0;
    for (int axis = 0; axis < source.rank(); ++axis) {
      if (reduced < node.axes.size() && node.axes[reduced] == axis) {
        ++reduced;
      } else {
        kept.push_back(source.shape[axis]);
      }
    }
    check(reduced > 0 && reduced == node.axes.size(), "needs ascending axes of its operand");
    check_shape(kept, node.shape, "has the wrong shape");
  }

  void check_top(const Node& node) const {
    check_arity(1, 1);
    const Node& source = *node.operands[0];
    const int axis = only_axis(node);
    check(accepts(node.op, source.type), "does not take its operand's type");
    check(node.type == (node.op == Op::top_k ? i32 : source.type), "has the wrong type");
    check_other_axes(node, source, axis);
    const Expr& k = node.shape[axis];
    check(k == source.shape[axis] || (k.as_int().value_or(0) >= 1 && may_hold(less_equal(k, source.shape[axis]))),
          "needs a constant k from 1 to the axis's length, or that length");
  }

  void check_search(const Node& node) const {
    check_arity(3, 3);
    const Node &sorted = *node.operands[0], &values = *node.operands[1], &right = *node.operands[2];
    check(is_integer(sorted.type) && values.type == sorted.type && right.type == boolean && node.type == i32,
          "has the wrong types");
    check_other_axes(node, sorted, only_axis(node));
    for (const Node* operand : {&values, &right}) check_shape(operand->shape, node.shape, "differs from its values");
  }

  void check_scan(const Node& node) const {
    only_axis(node);
    check(node.combiner != nullptr && node.component < std::ssize(node.operands), "lacks its combiner or its operand");
    check_arity(node.combiner->results.size(), node.combiner->results.size());
    check(node.type == node.operands[node.component]->type, "changes the type");
    for (const auto& [component, result] : node.combiner->results) {
      const Node& source = *node.operands[component];
      check(accepts(node.op, source.type) && source.type == result->type, "cannot combine an operand's type");
      check_shape(source.shape, node.shape, "differs from an operand in shape");
    }
  }

  void check_histogram(const Node& node) const {
    check_arity(2, 2);
    const Node &indices = *node.operands[0], &weights = *node.operands[1];
    check(is_integer(indices.type) && weights.type == node.type && (node.type == i32 || node.type == u32),
          "has the wrong types");
    check_other_axes(node, indices, only_axis(node));
    check_shape(indices.shape, weights.shape, "does not have a weight for each index");
  }

  void check_cutoff(const Node& node) const {
    check_arity(3, 3);
    const Node &keys = *node.operands[0], &weights = *node.operands[1], &target = *node.operands[2];
    check(is_integer(keys.type) && weights.type == u64 && target.type == u64 && node.type == i32,
          "has the wrong types");
    check_other_axes(node, keys, only_axis(node));
    check_shape(keys.shape, weights.shape, "does not have a weight for each key");
    check_shape(target.shape, node.shape, "does not have a target for each result");
    check(node.shape[node.axes[0]] == 1, "has several results in a row");
  }

  void check_matmul(const Node& node) const {
    check_arity(2, 5);
    check(node.rank() >= 2 && dtype_bits(node.type) >= 32, "needs two axes and a wide type");
    check(node.operands[0]->rank() >= 2, "has an operand that is no matrix");
    std::array<Shape, 2> shapes = {node.shape, node.shape};
    shapes[0].back() = shapes[1][node.rank() - 2] = depth_of(&node);
    if (const Node* sizes = group_sizes(&node)) {
      check(sizes->type == i32 && sizes->rank() == 1 && node.rank() <= 3, "needs a list of i32 sizes, and no batch");
      if (ragged_axis(&node) == Ragged::rows) {
        shapes[1].insert(shapes[1].begin(), sizes->shape[0]);
      } else {
        check_shape(sizes->shape, {node.shape[0]}, "needs a size for each group");
        for (Shape& shape : shapes) shape.erase(shape.begin());
      }
    }
    for (int side = 0; side < 2; ++side) {
      check_shape(node.operands[side]->shape, shapes[side], "does not fit an operand");
      if (!is_scaled(&node)) continue;
      check(stretch_of(&node) > 0 && node.operands[2 + side]->type == f32, "needs a stretch, and f32 scales");
      shapes[side][k_axis(&node, side)] = floor_div(depth_of(&node), stretch_of(&node));
      check_shape(node.operands[2 + side]->shape, shapes[side], "does not fit its scales");
    }
  }

  const Graph& graph_;
  const ShapeEnv& shape_env_;
  const Node* node_ = nullptr;  // the one being checked
};

}  // namespace

void verify(const Graph& graph, const ShapeEnv& shape_env) { Verifier(graph, shape_env).run(); }

}  // namespace frit
