#include "compiler/fusion/iteration_space.h"

#include <algorithm>
#include <deque>

#include "compiler/shapes.h"
#include "compiler/unique_indices.h"

namespace frit {
namespace {

// A binding edge leads to a value that belongs to one tile, so an outer axis must cross it. Any other leads to a
// value that can be worked out anywhere: following it only helps layouts agree.
struct Edge {
  const Node* user;
  int operand;  // or -1, between a written value and `other`, which has the same shape
  const Node* other;
  bool binding;
};

class Tracer {
 public:
  Tracer(Graph& graph, IterationSpace& space, const Overwrites& overwrites) : space_(space), uses_(space.count_uses()) {
    for (const Node* node : space.nodes) {
      if (node->op == Op::input) inputs_[node->parameter] = node;
    }
    for (const Write& write : space.writes) bind_target(graph, write, overwrites);
    for (const Node* node : space.nodes) add_operand_edges(node);
    for (const Node* target : targets_) {
      if (!std::binary_search(space.nodes.begin(), space.nodes.end(), target, by_id)) add_operand_edges(target);
    }
    for (const Write& write : space.writes) {
      for (const Node* index : write.indices) add_edge({write.value, -1, index, space_.bound.contains(index)});
    }
  }

  // Appends the iteration axis at `place` in the main domain, or its parts if a reshape divides it.
  void trace(const Place& place, const Expr& extent) {
    IterationAxis traced{extent, true};
    std::deque<std::pair<const Node*, Place>> pending = {{space_.main_domain(), place}};
    if (space_.main_is_reduced) {
      if (const PlaceStep up = across(space_.main, 0, false, place, extent); up.place) {
        pending.emplace_front(space_.main, *up.place);
      }
    }
    std::vector<std::pair<const Node*, Place>> demands;
    while (!pending.empty()) {
      const auto [node, here] = pending.front();
      pending.pop_front();
      if (!traced.places.emplace(node, here).second) continue;
      for (const Edge& edge : edges_[node]) {
        const bool down = edge.user == node;
        PlaceStep step = edge.operand < 0 ? PlaceStep{here} : across(edge.user, edge.operand, down, here, extent);
        if (step.picks_part && has_scan_) step = {};  // a scan needs its axis in one piece
        if (step.split && (edge.binding || step.picks_part)) {
          trace({place.axis, place.stride * *step.split}, *exact_div(extent, *step.split));
          return trace(place, *step.split);
        }
        traced.in_registers |= step.picks_part;
        if ((edge.binding && !step.place) || step.picks_part) traced.outer = false;
        if (!step.place) continue;
        const Node* next = down ? edge.other : edge.user;
        if (edge.binding) demands.emplace_back(next, *step.place);
        pending.insert(edge.binding ? pending.begin() : pending.end(), {next, *step.place});
      }
    }
    for (const auto& [node, demanded] : demands) traced.outer &= traced.places.at(node) == demanded;
    for (const Node* collective : space_.collectives) {
      const std::optional<Place> there = traced.place(collective);
      traced.outer &= there && !(is_scan(collective) && there->axis == collective->axes[0]);
    }
    for (const Write& write : space_.writes) {
      const std::optional<Place> there = traced.place(write.value);
      traced.outer &= there && (write.partial == nullptr || there->axis <= write.partial->axes.back());
    }
    space_.axes.push_back(std::move(traced));
  }

 private:
  static bool by_id(const Node* a, const Node* b) { return a->id < b->id; }

  void add_edge(const Edge& edge) {
    if (edge.user == edge.other) return;
    edges_[edge.user].push_back(edge);
    edges_[edge.other].push_back(edge);
  }

  void add_operand_edges(const Node* node) {
    if (is_collective(node)) space_.bound.insert(node);
    for (int operand = 0; operand < std::ssize(node->operands); ++operand) {
      const bool binding = space_.bound.contains(node->operands[operand]);
      if (binding) space_.bound.insert(node);
      add_edge({node, operand, node->operands[operand], binding});
    }
  }

  // Memory that is overwritten belongs to the tile that writes it.
  void bind_target(Graph& graph, const Write& write, const Overwrites& overwrites) {
    const auto found = overwrites.find(write.parameter);
    if (found == overwrites.end()) return;
    for (int parameter : found->second) {
      if (!inputs_.contains(parameter)) continue;
      space_.overwritten.insert(parameter);
      space_.overwriting.insert(write.parameter);
      std::vector<Subscript> subscripts = write.subscripts;
      for (Subscript& subscript : subscripts) subscript.index += subscript.index >= 0 ? 1 : 0;
      const Node* input = inputs_.at(parameter);
      const Node* target = graph.view(input, write.value->shape, subscripts, write.indices);
      // Where a slice is read only to be written back, as in x[1:] *= 2, the rest of the tensor does not matter.
      const bool is_distinct =
          write.indices.empty() || names_each_place_once(write.subscripts, write.indices, write.value->shape);
      space_.bound.insert(is_distinct && is_read_only_through(input, target) ? target : input);
      targets_.insert(target);
      add_edge({write.value, -1, target, true});
    }
  }

  bool is_read_only_through(const Node* input, const Node* view) {
    return uses_[input] == (view != input && uses_.contains(view) ? 1 : 0);
  }

  IterationSpace& space_;
  std::unordered_map<const Node*, int> uses_;
  bool has_scan_ = std::ranges::any_of(space_.collectives, is_scan);
  std::map<int, const Node*> inputs_;
  std::set<const Node*, decltype(&by_id)> targets_{by_id};
  std::unordered_map<const Node*, std::vector<Edge>> edges_;
};

void choose_main(IterationSpace& space) {
  // Matrix instructions dictate the layout of their result, so everything else follows that.
  if (const auto matmul = std::ranges::find_if(space.collectives, is_matmul); matmul != space.collectives.end()) {
    space.main = *matmul;
    return;
  }
  std::pair<double, int> best{-1, 0};
  const auto consider = [&](const Node* node, bool is_reduced) {
    const Node* domain = is_reduced ? node->operands[0] : node;
    // Of equally large domains, a collective's with the most axes already has the iteration axes that the others need.
    const std::pair<double, int> size{nominal_count(domain->shape), is_reduced ? domain->rank() : -1};
    if (size <= best) return;
    best = size;
    space.main = node;
    space.main_is_reduced = is_reduced;
  };
  for (const Node* collective : space.collectives) consider(collective, true);
  for (const Write& write : space.writes) {
    if (!is_collective(write.value)) consider(write.value, false);
  }
}

}  // namespace

std::vector<const Node*> reachable_within_stage(std::span<const Node* const> roots) {
  return reachable(roots, [](const Node* node) { return is_collective(node); });
}

std::optional<Place> IterationAxis::place(const Node* node, bool in_operand) const {
  const auto found = places.find(node);
  if (found == places.end()) return in_operand ? place(node->operands[0]) : std::nullopt;
  return in_operand ? place_in_source(node, found->second, extent) : found->second;
}

double IterationSpace::nominal_tiles() const {
  double tiles = 1;
  for (const IterationAxis& axis : axes) tiles *= axis.outer ? nominal(axis.extent) : 1;
  return tiles;
}

std::unordered_map<const Node*, int> IterationSpace::count_uses() const {
  std::unordered_map<const Node*, int> uses;
  for (const Node* node : nodes) {
    for (const Node* operand : node->operands) ++uses[operand];
  }
  for (const Node* source : sources_of(writes)) ++uses[source];
  return uses;
}

bool IterationSpace::only_reduces() const {
  return std::ranges::all_of(collectives, [](const Node* node) { return node->op == Op::reduce; });
}

bool IterationSpace::has_partial_write() const {
  return std::ranges::any_of(writes, [](const Write& write) { return write.partial != nullptr; });
}

bool IterationSpace::is_one_pass() const {
  const Expr count = product(main->shape);
  return std::ranges::all_of(axes, std::mem_fn(&IterationAxis::outer)) &&
         std::all_of(writes.begin(), writes.end(), [&](const Write& w) { return product(w.value->shape) == count; });
}

IterationSpace find_iteration_space(Graph& graph, std::vector<Write> writes, const Overwrites& overwrites) {
  IterationSpace space{std::move(writes)};
  space.nodes = reachable(sources_of(space.writes));
  for (const Node* node : space.nodes) {
    if (is_collective(node)) space.collectives.push_back(node);
    if (node->op == Op::input) space.reads.insert(node->parameter);
  }
  choose_main(space);
  Tracer tracer(graph, space, overwrites);
  const Shape& shape = space.main_domain()->shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) tracer.trace({axis, 1}, shape[axis]);
  }
  return space;
}

}  // namespace frit
