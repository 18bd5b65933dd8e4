#include "compiler/fusion/access.h"

#include <algorithm>

#include "compiler/shapes.h"

namespace frit {
namespace {

bool is_streamed(const Node* node, const IterationSpace& space) {
  return nominal_count(node->shape) * 4 >= nominal_count(space.main_domain()->shape);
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

// A reshape may join the dense axis with faster ones of up to `slack` elements.
DenseAxis dense_axis_through(const Node* node, DenseAxis source, int slack) {
  if (source.axis < 0 || (is_collective(node) && !is_scan(node))) return {};
  if (node->op == Op::view) source.axis = node->subscripts[source.axis].axis;
  if (node->op != Op::reshape) return source;
  for (const AxisGroup& group : reshape_groups(node->operands[0]->shape, node->shape)) {
    const auto own = std::ranges::find(group.first, source.axis);
    if (own == group.first.end() || group.second.empty()) continue;
    const Expr faster = product(extents_on(node->operands[0]->shape, {own + 1, group.first.end()}));
    if (faster.as_int().value_or(INT64_MAX) <= slack) return {group.second.back(), source.weight};
  }
  return {};
}

std::unordered_map<const Node*, DenseAxis> dense_axes(std::span<const Node* const> nodes, const Memory& memory,
                                                      int slack = 1) {
  std::unordered_map<const Node*, DenseAxis> dense;
  for (const Node* node : nodes) {
    DenseAxis best;
    if (node->op == Op::input) best = {last_proper_axis(node->shape), nominal_count(node->shape)};
    if (node->op == Op::input && node->parameter < std::ssize(memory.buffers) &&
        memory.buffers[node->parameter].dense_axis >= 0)
      best.axis = memory.buffers[node->parameter].dense_axis;
    for (const Node* operand : node->operands) {
      const DenseAxis next = dense_axis_through(node, dense[operand], slack);
      if (next.axis >= 0 && next.weight > best.weight) best = next;
      if (!is_map(node->op) && node->op != Op::concatenate && !is_scan(node)) break;
    }
    dense[node] = best;
  }
  return dense;
}

const IterationAxis* axis_at(const IterationSpace& space, const Node* node, bool in_operand, int axis) {
  for (const IterationAxis& along : space.axes) {
    if (along.place(node, in_operand) == Place{axis, 1}) return &along;
  }
  return nullptr;
}

}  // namespace

int natural_vector(const IterationSpace& space) {
  int bits = 0;
  for (const Node* node : space.nodes) {
    if (node->op == Op::input && is_streamed(node, space)) bits = std::max(bits, dtype_bits(node->type));
  }
  for (const Write& write : space.writes) {
    if (is_streamed(write.value, space) && !is_collective(write.value) && write.partial == nullptr)
      bits = std::max(bits, dtype_bits(write.value->type));
  }
  int step = 1;
  for (const Node* node : space.nodes) {
    const bool fills_tile = nominal_count(node->shape) >= nominal_count(space.main_domain()->shape);
    if (node->op == Op::view && fills_tile) step = std::max(step, small_step(node->subscripts));
  }
  const auto is_nibbles = [](const Write& write) { return write.value->type == e2m1; };
  const int least = std::any_of(space.writes.begin(), space.writes.end(), is_nibbles) ? kNibblesInWord : 1;
  return std::max(least, kVectorBytes * 8 / (bits == 0 ? 16 : std::max(bits, 8)) / step);
}

std::int64_t streamed_bytes(const IterationSpace& space, int vector) {
  std::int64_t bytes = 0;
  for (const Node* node : space.nodes) {
    if (node->op == Op::input && is_streamed(node, space)) bytes += byte_count(node->type, vector);
  }
  return bytes;
}

const IterationAxis* densest_axis(const IterationSpace& space, const Memory& memory) {
  if (space.axes.empty()) return nullptr;
  const std::unordered_map<const Node*, DenseAxis> dense = dense_axes(space.nodes, memory);
  const Node* largest = space.main_domain();
  if (is_scan(space.main))
    largest = std::ranges::max(space.main->operands, {}, [&](const Node* each) { return dense.at(each).weight; });
  const Node* reduction = space.main;
  for (const Node* other : space.collectives) {
    const bool is_alike = other->op == Op::reduce && space.main_is_reduced && other->axes == space.main->axes;
    if (is_alike && other->operands[0]->shape == largest->shape &&
        dense.at(other->operands[0]).weight > dense.at(largest).weight)
      std::tie(reduction, largest) = std::pair(other, other->operands[0]);
  }
  // What is reduced may be made from small tensors alone, as a one-hot row is.
  for (const Write& write : space.writes) {
    if (!is_streamed(write.value, space) || dense.at(write.value).weight <= dense.at(largest).weight) continue;
    if (const IterationAxis* along = axis_at(space, write.value, false, dense.at(write.value).axis)) return along;
  }
  // A collective op allows no transposing tile, so the smaller side is the one to be scattered.
  std::map<const IterationAxis*, double> written;
  for (const Write& write : space.writes) {
    if (space.collectives.empty() || write.partial != nullptr || !is_streamed(write.value, space)) continue;
    const IterationAxis* along = fastest_axis(space, write.value);
    written[along] += nominal_count(write.value->shape);
    if (along != nullptr && written[along] > 2 * nominal_count(largest->shape)) return along;
  }
  const int axis = dense.at(largest).axis;
  const IterationAxis* found = axis_at(space, reduction, space.main_is_reduced, axis);
  return found != nullptr ? found : &space.axes.back();
}

int dense_axis(const Node* value, const Memory& memory) {
  constexpr int kMostPacked = 32;  // elements that are unpacked from one
  return dense_axes(reachable({&value, 1}), memory, kMostPacked).at(value).axis;
}

std::vector<Expr> seams_along(const IterationSpace& space, const IterationAxis& along) {
  std::vector<Expr> seams;
  for (const Node* node : space.nodes) {
    const std::optional<Place> place = along.place(node);
    if (!place || place->stride != 1 || node->operands.empty() || !is_streamed(node, space)) continue;
    if (node->op == Op::concatenate && node->axes[0] == place->axis) {
      for (const Node* part : node->operands) seams.push_back(part->shape[place->axis]);
    }
    const Node* source = node->operands[0];
    if (node->op != Op::view || source->rank() == 0 || !is_streamed(source, space)) continue;
    const Subscript& last = node->subscripts.back();
    if (last.axis != place->axis || last.step != 1) continue;
    seams.push_back(last.start);
    if (source->rank() > 1) seams.push_back(source->shape.back());
  }
  return seams;
}

std::vector<Expr> stepped_rows_along(const IterationSpace& space, const IterationAxis& along) {
  std::vector<Expr> rows;
  for (const Node* node : space.nodes) {
    if (node->op != Op::view || node->subscripts.empty() || !is_streamed(node->operands[0], space)) continue;
    const Subscript& last = node->subscripts.back();
    const Expr& row = node->operands[0]->shape.back();
    if (last.step > 1 && along.place(node) == Place{last.axis, 1} && !is_streamed(node, space)) rows.push_back(row);
  }
  return rows;
}

bool only_broadcasts(const IterationSpace& space, const Graph& graph) {
  for (const Node* node : space.nodes) {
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
  return std::all_of(space.writes.begin(), space.writes.end(), [&](const Write& w) { return w.is_whole(graph); });
}

std::set<int> read_elsewhere(std::span<const Write> writes, const std::function<bool(const Node*)>& keeps_place) {
  const std::vector<const Node*> nodes = reachable_within_stage(sources_of(writes));
  std::set<int> moved;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool is_moved = moved.contains((*node)->id);
    if (is_collective(*node) || (!is_moved && (is_map((*node)->op) || (keeps_place && keeps_place(*node))))) continue;
    const bool keeps_base = !is_moved && (*node)->op == Op::store;
    for (const Node* operand : std::span((*node)->operands).subspan(keeps_base ? 1 : 0)) moved.insert(operand->id);
  }
  return moved;
}

const IterationAxis* fastest_axis(const IterationSpace& space, const Node* value) {
  return axis_at(space, value, false, last_proper_axis(value->shape));
}

Transposed find_transposed(const IterationSpace& space, const Memory& memory) {
  Transposed found;
  if (space.axes.size() < 2) return found;
  // A view that only puts the iteration axes in another order asks for elements of its own tile.
  const std::set<int> moved = read_elsewhere(space.writes, [&](const Node* node) {
    return node->op == Op::view && !is_gather(node) && node->rank() == node->operands[0]->rank() &&
           product(node->shape) == product(node->operands[0]->shape) &&
           std::ranges::all_of(space.axes, [&](const IterationAxis& axis) {
             return axis.place(node) && axis.place(node, true) &&
                    axis.place(node, true) == axis.place(node->operands[0]);
           });
  });
  const std::unordered_map<const Node*, DenseAxis> dense = dense_axes(space.nodes, memory);
  const auto agree = [&](const Node* a, const Node* b) {
    return std::ranges::all_of(
        space.axes, [&](const IterationAxis& axis) { return axis.place(a) && axis.place(a) == axis.place(b); });
  };
  for (const Node* node : space.nodes) {
    if ((node->op != Op::view && node->op != Op::input) || moved.contains(node->id) || !agree(node, node) ||
        !is_streamed(node->op == Op::view ? node->operands[0] : node, space))
      continue;
    const IterationAxis* along = axis_at(space, node, false, dense.at(node).axis);
    if (along == nullptr || along == fastest_axis(space, node)) continue;
    if (!found.views.empty() && (along != found.dense.back() || !agree(node, found.views[0]))) continue;
    found.views.push_back(node);
    if (found.views.size() > 1) continue;
    for (const IterationAxis& axis : space.axes) found.dense.push_back(&axis);
    std::ranges::stable_sort(found.dense, {}, [&](const IterationAxis* axis) { return axis->place(node)->axis; });
    const auto rest = std::ranges::find(found.dense, along) + 1;
    found.written.assign(rest, found.dense.end());
    found.dense.erase(rest, found.dense.end());
  }
  return found.written.empty() ? Transposed{} : found;
}

bool has_broadcast_along(const IterationSpace& space, const IterationAxis& along) {
  return std::ranges::any_of(space.nodes, [&](const Node* node) {
    return node->op == Op::input && !is_streamed(node, space) && along.place(node);
  });
}

}  // namespace frit
