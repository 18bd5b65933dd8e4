#include "compiler/access.h"

#include <algorithm>

#include "compiler/shapes.h"

namespace frit {
namespace {

bool is_streamed(const Node* node, const Tiling& tiling) {
  return nominal_count(node->shape) * 4 >= nominal_count(tiling.main_domain()->shape);
}

// A slice of every second or fourth element spans that many times the bytes that it takes.
int small_step(std::span<const Subscript> subscripts) {
  const std::int64_t step = subscripts.empty() ? 1 : std::abs(subscripts.back().step);
  return step == 2 || step == 4 ? static_cast<int>(step) : 1;
}

// The axis of a value along which its largest input is dense, and that input's size.
struct DenseAxis {
  int axis = -1;
  double weight = 0;
};

int last_proper_axis(const Shape& shape) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

DenseAxis dense_axis_through(const Node* node, DenseAxis source) {
  if (source.axis < 0 || is_anchor(node)) return {};
  if (node->op == Op::view) source.axis = node->subscripts[source.axis].axis;
  if (node->op != Op::reshape) return source;
  for (const AxisGroup& group : reshape_groups(node->operands[0]->shape, node->shape)) {
    if (!group.first.empty() && !group.second.empty() && group.first.back() == source.axis) {
      return {group.second.back(), source.weight};
    }
  }
  return {};
}

std::unordered_map<const Node*, DenseAxis> dense_axes(std::span<const Node* const> nodes,
                                                      const std::set<int>& transposed = {}) {
  std::unordered_map<const Node*, DenseAxis> dense;
  for (const Node* node : nodes) {
    DenseAxis best;
    if (node->op == Op::input) best = {last_proper_axis(node->shape), nominal_count(node->shape)};
    if (transposed.contains(node->parameter)) best.axis = node->rank() - 2;
    for (const Node* operand : node->operands) {
      const DenseAxis next = dense_axis_through(node, dense[operand]);
      if (next.axis >= 0 && next.weight > best.weight) best = next;
      if (!is_map(node->op) && node->op != Op::concatenate) break;
    }
    dense[node] = best;
  }
  return dense;
}

const Factor* factor_at(const Tiling& tiling, const Node* node, bool in_domain, int axis) {
  for (const Factor& factor : tiling.factors) {
    if (factor.place(node, in_domain) == Place{axis, 1}) return &factor;
  }
  return nullptr;
}

}  // namespace

int preferred_vector(const Tiling& tiling) {
  int bits = 0;
  for (const Node* node : tiling.nodes) {
    if (node->op == Op::input && is_streamed(node, tiling)) bits = std::max(bits, dtype_bits(node->type));
  }
  for (const Write& write : tiling.writes) {
    if (is_streamed(write.value, tiling) && !is_anchor(write.value) && write.subtotals == nullptr)
      bits = std::max(bits, dtype_bits(write.value->type));
  }
  int step = 1;
  for (const Node* node : tiling.nodes) {
    const bool fills_tile = nominal_count(node->shape) >= nominal_count(tiling.main_domain()->shape);
    if (node->op == Op::view && fills_tile) step = std::max(step, small_step(node->subscripts));
  }
  const auto is_nibbles = [](const Write& write) { return write.value->type == e2m1; };
  const int least = std::any_of(tiling.writes.begin(), tiling.writes.end(), is_nibbles) ? kNibblesInWord : 1;
  return std::max(least, kVectorBytes * 8 / (bits == 0 ? 16 : std::max(bits, 8)) / step);
}

std::int64_t streamed_bytes(const Tiling& tiling, int vector) {
  std::int64_t bytes = 0;
  for (const Node* node : tiling.nodes) {
    if (node->op == Op::input && is_streamed(node, tiling))
      bytes += std::max<std::int64_t>(4, byte_count(node->type, vector));
  }
  return bytes;
}

const Factor* densest_factor(const Tiling& tiling) {
  if (tiling.factors.empty()) return nullptr;
  const int axis = dense_axes(tiling.nodes).at(tiling.main_domain()).axis;
  const Factor* found = factor_at(tiling, tiling.main, tiling.main_is_anchor, axis);
  return found != nullptr ? found : &tiling.factors.back();
}

int dense_axis(const Node* value, const Memory& memory) {
  return dense_axes(reachable({&value, 1}), memory.transposed).at(value).axis;
}

std::vector<Expr> seams_along(const Tiling& tiling, const Factor& factor) {
  std::vector<Expr> seams;
  for (const Node* node : tiling.nodes) {
    const std::optional<Place> place = factor.place(node);
    if (!place || place->stride != 1 || node->operands.empty() || !is_streamed(node, tiling)) continue;
    if (node->op == Op::concatenate && node->axes[0] == place->axis) {
      for (const Node* part : node->operands) seams.push_back(part->shape[place->axis]);
    }
    const Node* source = node->operands[0];
    if (node->op != Op::view || source->rank() == 0 || !is_streamed(source, tiling)) continue;
    const Subscript& last = node->subscripts.back();
    if (last.axis != place->axis || last.step != 1) continue;
    seams.push_back(last.start);
    if (source->rank() > 1) seams.push_back(source->shape.back());
  }
  return seams;
}

bool only_broadcasts(const Tiling& tiling, const Graph& graph) {
  for (const Node* node : tiling.nodes) {
    if (node->op == Op::concatenate || node->op == Op::store) return false;
    int previous = -1;
    for (std::size_t axis = 0; axis < node->subscripts.size(); ++axis) {
      const Expr& extent = node->operands[0]->shape[axis];
      if (extent == 1) continue;
      const Subscript& subscript = node->subscripts[axis];
      if (!follows_whole(subscript, extent, node->shape) || subscript.axis < previous) return false;
      previous = subscript.axis;
    }
  }
  return std::all_of(tiling.writes.begin(), tiling.writes.end(), [&](const Write& w) { return w.is_whole(graph); });
}

std::set<int> read_elsewhere(std::span<const Write> writes) {
  std::vector<const Node*> roots;
  for (const Write& write : writes) {
    for (const Node* source : write.sources()) roots.push_back(source);
  }
  const std::vector<const Node*> nodes = reachable(roots, is_anchor);
  std::set<int> moved;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool is_moved = moved.contains((*node)->id);
    if (is_anchor(*node) || (is_map((*node)->op) && !is_moved)) continue;
    const bool keeps_base = !is_moved && (*node)->op == Op::store;
    for (const Node* operand : std::span((*node)->operands).subspan(keeps_base ? 1 : 0)) moved.insert(operand->id);
  }
  return moved;
}

Transposed find_transposed(const Tiling& tiling) {
  Transposed found;
  if (tiling.factors.size() < 2) return found;
  const std::set<int> moved = read_elsewhere(tiling.writes);
  const std::unordered_map<const Node*, DenseAxis> dense = dense_axes(tiling.nodes);
  for (const Node* node : tiling.nodes) {
    if (node->op != Op::view || moved.contains(node->id) || !is_streamed(node->operands[0], tiling)) continue;
    const Factor* factor = factor_at(tiling, node, false, dense.at(node).axis);
    if (factor == nullptr || factor == &tiling.factors.back() || (found.dense != nullptr && factor != found.dense))
      continue;
    const auto agrees = [&](const Factor& other) {
      return std::all_of(tiling.writes.begin(), tiling.writes.end(),
                         [&](const Write& write) { return other.place(write.value) == other.place(node); });
    };
    if (!std::all_of(tiling.factors.begin(), tiling.factors.end(), agrees)) continue;
    found.views.push_back(node);
    found.dense = factor;
  }
  return found;
}

}  // namespace frit
