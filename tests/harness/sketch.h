#pragma once

#include <bit>
#include <deque>
#include <vector>

#include "ir/evaluate.h"

namespace frit::testing {

// A graph under construction, with the data for its inputs.
class Sketch {
 public:
  Graph graph;

  const Node* input_bits(DType type, const std::vector<std::int64_t>& shape, const std::vector<Bits>& elements) {
    Storage& storage = add_parameter(PlanParameter::Role::input, type, shape);
    for (std::size_t i = 0; i < elements.size(); ++i) write_element(storage.words.data(), type, i, elements[i]);
    return graph.input(static_cast<int>(storage_.size()) - 1);
  }
  const Node* input(DType type, const std::vector<std::int64_t>& shape, const std::vector<double>& values) {
    std::vector<Bits> elements;
    elements.reserve(values.size());
    for (double value : values) elements.push_back(convert(f64, type, std::bit_cast<Bits>(value)));
    return input_bits(type, shape, elements);
  }

  // Makes the node, whose extents are constants, a result.
  void output(const Node* node) {
    std::vector<std::int64_t> shape;
    for (const Expr& extent : node->shape) shape.push_back(extent.as_int().value_or(0));
    graph.results.push_back({static_cast<int>(storage_.size()), node});
    add_parameter(PlanParameter::Role::output, node->type, shape);
  }

  // Evaluates this graph, or one with the same parameters, and gives the elements of its last result.
  std::vector<Bits> run(const Graph& which) {
    std::vector<Binding> bindings;
    for (Storage& storage : storage_) {
      bindings.push_back({storage.type, true, true, {}, storage.words.data(), storage.shape, storage.strides});
    }
    evaluate(which, bindings);
    const Storage& last = storage_[which.results.back().parameter];
    std::vector<Bits> elements(last.words.size());
    for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = read_element(last.words.data(), last.type, i);
    return elements;
  }

 private:
  struct Storage {
    DType type;
    std::vector<std::int64_t> shape, strides;
    std::vector<Bits> words;  // room for the elements at any width
  };

  Storage& add_parameter(PlanParameter::Role role, DType type, const std::vector<std::int64_t>& shape) {
    graph.parameters.push_back({"p" + std::to_string(storage_.size()), role, type, Shape(shape.begin(), shape.end())});
    Storage& storage = storage_.emplace_back(Storage{type, shape, shape});
    std::int64_t count = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) storage.strides[axis] = count;
    storage.words.resize(count);
    return storage;
  }

  std::deque<Storage> storage_;
};

}  // namespace frit::testing
