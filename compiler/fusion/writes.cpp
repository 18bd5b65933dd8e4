#include "compiler/fusion/writes.h"

#include <algorithm>
#include <numeric>

#include "compiler/fusion/atomic_writes.h"
#include "compiler/fusion/moved_writes.h"
#include "compiler/region.h"

namespace frit {
namespace {

// For stores whose bounds are not constants.
bool are_disjoint(const Write& first, const Write& second, const ShapeEnv& shape_env) {
  for (std::size_t axis = 0; axis < first.subscripts.size(); ++axis) {
    const Subscript& a = first.subscripts[axis];
    const Subscript& b = second.subscripts[axis];
    if (a.index >= 0 || b.index >= 0) continue;
    const auto [a_low, a_high] = reach(a, first.value->shape);
    const auto [b_low, b_high] = reach(b, second.value->shape);
    if (shape_env.known(less(a_high, b_low)) == true || shape_env.known(less(b_high, a_low)) == true) return true;
    const std::int64_t period = std::gcd(a.axis < 0 ? 0 : a.step, b.axis < 0 ? 0 : b.step);
    if (period > 1 && (a.start - b.start).as_int().value_or(0) % period != 0) return true;
  }
  return false;
}

Write whole_write(int parameter, const Node* value) {
  Write write{parameter, value};
  for (int axis = 0; axis < value->rank(); ++axis) write.subscripts.push_back(Subscript::along(axis));
  return write;
}

Write write_of_store(int parameter, const Node* store) {
  Write write{parameter, store->operands[1], store->subscripts, {store->operands.begin() + 2, store->operands.end()}};
  for (Subscript& subscript : write.subscripts) {
    if (subscript.index >= 0) subscript.index -= 2;
  }
  return write;
}

// One result's writes, with `after` counted from the first of them.
std::vector<Write> writes_of(const Result& result, const ShapeEnv& shape_env) {
  if (result.value->op == Op::partial_reduce)
    return {{.parameter = result.parameter, .value = result.value->operands[0], .partial = result.value}};
  std::vector<const Node*> stores;  // the last comes first
  const Node* base = result.value;
  for (; base->op == Op::store; base = base->operands[0]) stores.push_back(base);
  const bool in_place = base->op == Op::input && base->parameter == result.parameter;
  // A store to a slice can be computed as a selection, in one pass. Only a scatter needs its base in memory first.
  while (!in_place && !stores.empty() && !is_scatter(stores.back())) {
    base = stores.back();
    stores.pop_back();
  }
  std::vector<Write> writes;
  if (!in_place) writes.push_back(whole_write(result.parameter, base));
  const bool has_scatter = std::ranges::any_of(stores, is_scatter);
  std::vector<Region> regions;
  std::vector<int> depths(writes.size());  // the length of the longest chain of writes that each waits for
  if (!in_place) regions.emplace_back(writes[0].subscripts, base->shape);
  for (auto store = stores.rbegin(); store != stores.rend(); ++store) {
    Write write = write_of_store(result.parameter, *store);
    const Region region(write.subscripts, write.value->shape);
    int depth = 0;
    for (int earlier = static_cast<int>(writes.size()) - 1; earlier >= 0; --earlier) {
      if (region.is_apart_from(regions[earlier]) || are_disjoint(writes[earlier], write, shape_env)) continue;
      if (!has_scatter) return {whole_write(result.parameter, result.value)};
      write.after.push_back(earlier);
      depth = std::max(depth, depths[earlier] + 1);
      // If the earlier write already waits for every write before it, those need no entries of their own.
      if (depths[earlier] == earlier) break;
    }
    writes.push_back(std::move(write));
    regions.push_back(region);
    depths.push_back(depth);
  }
  return writes;
}

}  // namespace

std::vector<const Node*> Write::sources() const {
  std::vector<const Node*> nodes = indices;
  nodes.insert(nodes.begin(), value);
  return nodes;
}

bool Write::is_whole(const Graph& graph) const {
  return moves.empty() && value->shape == graph.parameters[parameter].shape &&
         subscripts == whole_write(parameter, value).subscripts;
}

std::vector<const Node*> sources_of(std::span<const Write> writes) {
  std::vector<const Node*> sources;
  for (const Write& write : writes) {
    sources.push_back(write.value);
    sources.insert(sources.end(), write.indices.begin(), write.indices.end());
  }
  return sources;
}

std::vector<Write> direct_writes(Graph& graph, const Write& whole) {
  if (graph.parameters[whole.parameter].role != PlanParameter::Role::updated) return as_moved_writes(graph, whole);
  const std::optional<Write> atomic = as_atomic_write(graph, whole);
  return atomic ? std::vector{*atomic} : std::vector<Write>();
}

std::vector<Write> list_writes(Graph& graph, const ShapeEnv& shape_env, const std::set<int>& direct) {
  std::vector<Write> writes;
  for (const Result& result : graph.results) {
    if (product(result.value->shape) == 0) continue;
    const int first = static_cast<int>(writes.size());
    std::vector<Write> own = writes_of(result, shape_env);
    if (direct.contains(result.parameter)) {
      if (std::vector<Write> parts = direct_writes(graph, whole_write(result.parameter, result.value)); !parts.empty())
        own = std::move(parts);
    }
    for (Write& write : own) {
      for (int& earlier : write.after) earlier += first;
      writes.push_back(std::move(write));
    }
  }
  return writes;
}

}  // namespace frit
