#include "compiler/passes/rewriter.h"

#include <algorithm>
#include <set>

#include "compiler/shapes.h"

namespace frit {

WorkGraph Rewriter::run(const WorkGraph& source, const Rule& rule) {
  Rewriter rewriter;
  rewriter.temporaries_ = source.temporaries;
  rewriter.homes_ = source.homes;
  std::map<int, int> temporary_of, output_of;  // by node id
  for (const Result& result : source.graph.results)
    (source.is_temporary(result.parameter) ? temporary_of : output_of)[result.value->id] = result.parameter;
  Graph result = rewrite(source.graph, [&](Graph& graph, Node node) {
    rewriter.graph_ = &graph;
    rewriter.name_ = source.graph.name(&node);
    rewriter.temporary_ = temporary_of.contains(node.id) ? temporary_of.at(node.id) : -1;
    rewriter.output_ = output_of.contains(node.id) ? output_of.at(node.id) : -1;
    return rule(rewriter, std::move(node));
  });
  // A parameter whose users now load it has a new result, and its old one is that load.
  std::vector<Result> results = rewriter.results_;
  std::set<int> replaced;
  for (const Result& added : results) replaced.insert(added.parameter);
  std::ranges::copy_if(result.results, std::back_inserter(results),
                       [&](const Result& old) { return !replaced.contains(old.parameter); });
  result.results = std::move(results);
  return {std::move(result), std::move(rewriter.temporaries_), std::move(rewriter.homes_)};
}

const Node* Rewriter::read_from_output(const Node* value, const std::string& reason) {
  const int parameter = static_cast<int>(graph_->parameters.size());
  PlanParameter view = graph_->parameters[output_];
  view.role = PlanParameter::Role::input;
  graph_->parameters.push_back(std::move(view));
  results_.push_back({output_, value});
  temporaries_[parameter] = reason;
  homes_[parameter] = output_;
  return graph_->input(parameter);
}

const Node* Rewriter::materialise_again(const Node* value) {
  results_.push_back({temporary_, value});
  return graph_->input(temporary_);
}

const Node* Rewriter::materialise(const Node* value, const std::string& reason) {
  const int parameter = static_cast<int>(graph_->parameters.size());
  graph_->set_name(value, name_);
  graph_->parameters.push_back(
      {name_.empty() ? "temporary" : name_, PlanParameter::Role::updated, value->type, value->shape});
  results_.push_back({parameter, value});
  temporaries_[parameter] = reason;
  return graph_->input(parameter);
}

const Node* Rewriter::scatter(Shape shape, const Node* value, std::vector<Subscript> subscripts, const Node* index,
                              const std::string& reason) {
  const Node* loaded = materialise(graph_->full(std::move(shape), 0, value->type), reason);
  // With the temporary itself as the base, nothing is written before the store.
  results_.back().value = graph_->store(loaded, value, std::move(subscripts), {&index, 1});
  return loaded;
}

std::vector<Subscript> whole_axes(int rank) {
  std::vector<Subscript> subscripts(rank);
  for (int axis = 0; axis < rank; ++axis) subscripts[axis].axis = axis;
  return subscripts;
}

Node with_one_axis(Graph& graph, Node reduce, int fastest) {
  if (reduce.axes.size() == 1) return reduce;
  const Node* source = reduce.operands[0];
  std::vector<int> order;
  Shape merged;
  for (int axis = 0; axis < source->rank(); ++axis) {
    if (axis == reduce.axes.back()) {
      const auto own = order.insert(order.end(), reduce.axes.begin(), reduce.axes.end());
      std::stable_partition(own, order.end(), [&](int each) { return each != fastest; });
      merged.push_back(product(extents_on(source->shape, reduce.axes)));
    } else if (!std::ranges::binary_search(reduce.axes, axis)) {
      order.push_back(axis);
      merged.push_back(source->shape[axis]);
    }
  }
  reduce.operands = {graph.reshape(graph.transpose(source, order), merged)};
  reduce.axes = {reduce.axes.back() + 1 - static_cast<int>(reduce.axes.size())};
  return reduce;
}

const Node* in_chunks(Graph& graph, const Node* source, int axis, const Expr& length, const Expr& fill,
                      std::optional<Expr> count) {
  if (!count) count = ceil_div(source->shape[axis], length);
  Shape shape = source->shape;
  shape[axis] = *count * length - shape[axis];
  if (shape[axis] != 0) source = graph.concatenate({source, graph.full(shape, fill, source->type)}, axis);
  shape[axis] = length;
  shape.insert(shape.begin() + axis, *count);
  return graph.reshape(source, shape);
}

}  // namespace frit
