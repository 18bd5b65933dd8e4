#include "codegen/aliasing.h"

#include <algorithm>

namespace frit {
namespace {

// Calls visit(input, output) for each pair that could be one tensor. The runtime refuses any other overlap.
template <class Visit>
void for_each_pair(const Graph& graph, Visit visit) {
  std::vector<int> inputs;
  for (int p = 0; p < std::ssize(graph.parameters); ++p) {
    if (graph.parameters[p].role == PlanParameter::Role::input) inputs.push_back(p);
  }
  for (int written = 0; written < std::ssize(graph.parameters); ++written) {
    const PlanParameter& out = graph.parameters[written];
    for (int read : out.is_written() ? inputs : std::span<int>()) {
      const PlanParameter& in = graph.parameters[read];
      if (in.shape.size() == out.shape.size() && dtype_bits(in.type) == dtype_bits(out.type)) visit(read, written);
    }
  }
}

Expr are_one_tensor(const Graph& graph, int read, int written, const ShapeEnv& shape_env) {
  const Shape& shape = graph.parameters[written].shape;
  Expr same = both(equal(Expr::address(read), Expr::address(written)), less(0, product(shape)));
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    same = both(same, equal(graph.parameters[read].shape[axis], shape[axis]));
  return shape_env.simplify(same);
}

}  // namespace

Overwrites find_aliases(const Graph& graph, Guards& guards) {
  const ShapeEnv& shape_env = guards.shape_env();
  std::vector<std::optional<Number>> addresses;
  addresses.reserve(graph.parameters.size());
  for (int p = 0; p < std::ssize(graph.parameters); ++p) addresses.push_back(shape_env.example(Expr::address(p)));
  Overwrites aliases;
  for_each_pair(graph, [&](int read, int written) {
    if (!addresses[read] || !addresses[written] || addresses[read]->integer != addresses[written]->integer) return;
    const Expr same = are_one_tensor(graph, read, written, shape_env);
    if (!shape_env.example(same).value_or(Number{}).is_true()) return;
    guards.add(same);
    aliases[written].insert(read);
  });
  return aliases;
}

void exclude_unsafe_aliases(const Graph& graph, const Overwrites& aliases, std::span<const kir::Kernel> kernels,
                            Guards& guards) {
  std::map<int, int> first_write;                                           // kernels, by parameter
  std::map<int, std::vector<std::pair<int, const kir::Footprint*>>> reads;  // in the order of the kernels
  for (int number = 0; number < std::ssize(kernels); ++number) {
    for (const kir::Footprint& footprint : kernels[number].footprints) {
      for (const auto& [parameter, use] : footprint.writes) first_write.emplace(parameter, number);
      for (const auto& [parameter, use] : footprint.reads) reads[parameter].emplace_back(number, &footprint);
    }
  }
  for_each_pair(graph, [&](int read, int written) {
    if (!first_write.contains(written) || (aliases.contains(written) && aliases.at(written).contains(read))) return;
    const auto is_safe = [&](const std::pair<int, const kir::Footprint*>& use) {
      const int kernel = first_write.at(written);
      return use.first < kernel || (use.first == kernel && use.second->is_private(read, written));
    };
    if (std::all_of(reads[read].rbegin(), reads[read].rend(), is_safe)) return;
    if (const Expr apart = negation(are_one_tensor(graph, read, written, guards.shape_env())); apart != 1)
      guards.add(apart);
  });
}

}  // namespace frit
