#include "codegen/puller.h"

#include <algorithm>

#include "support/error.h"

namespace frit {

// Distinct points.
struct Puller::Batch {
  std::vector<Point> points;
  Fingerprint fingerprint;
};

struct Puller::Request {
  const Node* node;
  std::shared_ptr<const Batch> batch;
  Held* held = nullptr;
  // For each point of the asker, its place in the batch, or -1. Empty if the batch is the asker's own.
  std::vector<int> positions;
  std::vector<std::vector<Expr>> tests;  // for each point of the asker, what must hold for this to be its element

  Fingerprint key() const { return Fingerprint(batch->fingerprint).add(node->id).add(held == nullptr ? 0 : 1); }
};

// A node whose code waits for that of its operands. A stack of these stands in for recursion, which a long program
// would overflow.
struct Puller::Frame {
  Request self;
  std::vector<Request> operands;
  bool has_source = false;  // of a view, which comes after its index tensors
};

void Puller::hold(const Site& site, Held value) {
  if (site.readers.empty()) {
    held_.emplace(site.node, std::move(value));
    return;
  }
  staged_.push_back(std::move(value));
  for (const Node* reader : site.readers) gathers_[reader] = &staged_.back();
}

void Puller::in_scope(const std::function<void()>& body) {
  const auto outside = std::tuple(known_, index_variables_, accesses.loaded, context_.indices.scope);
  context_.indices.scope.top = context_.writer.mark();
  body();
  std::tie(known_, index_variables_, accesses.loaded, context_.indices.scope) = outside;
}

Puller::Request Puller::request(const Node* node, std::vector<std::optional<Point>> points, const Node* reader) {
  Request result{node};
  if (gathers_.contains(reader)) result.held = gathers_.at(reader);
  if (held_.contains(node)) result.held = &held_.at(node);
  auto batch = std::make_shared<Batch>();
  std::map<Fingerprint, int> seen;
  for (std::optional<Point>& point : points) {
    if (!point) {
      result.positions.push_back(-1);
      continue;
    }
    const auto [entry, is_new] = seen.emplace(point->fingerprint(), batch->points.size());
    result.positions.push_back(entry->second);
    if (!is_new) continue;
    batch->fingerprint.add(entry->first);
    batch->points.push_back(std::move(*point));
  }
  result.batch = std::move(batch);
  return result;
}

Value Puller::answer(const Request& request) const {
  static const Value kNothing;
  const Value& value = request.batch->points.empty() ? kNothing : known_.at(request.key());
  if (request.positions.empty()) return value;
  Value placed;
  for (int position : request.positions) placed.push_back(position < 0 ? Element{} : value[position]);
  return placed;
}

std::vector<Expr> Puller::apply_indices(Point& point, std::size_t i, std::span<const Subscript> subscripts,
                                        const Shape& extents, std::span<const Index> indices) {
  std::vector<Expr> tests;
  for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
    if (subscripts[axis].index < 0) continue;
    const auto& [node, value] = indices[subscripts[axis].index];
    const auto [entry, is_new] = index_variables_.try_emplace({value[i].text(), extents[axis]});
    if (is_new) entry->second = define_index(node, value[i], extents[axis]);
    point.index[axis] = entry->second.coordinate;
    point.require(entry->second.in_range, axis_bit(axis));
    if (entry->second.in_range != 1) tests.push_back(entry->second.in_range);
  }
  return tests;
}

Puller::IndexVariable Puller::define_index(const Node* node, const Element& element, const Expr& extent) {
  Indices& indices = context_.indices;
  const std::string name = context_.writer.fresh("index");
  const bool in_range = node->op == Op::top_k && node->operands[0]->shape[node->axes[0]] == extent;
  const std::string value =
      in_range ? element.text()
               : fmt::format("checked_index<{}>({}, {})", indices.type(), element.text(), indices.spell(extent));
  context_.writer.line("const {} {} = {};", indices.type(), name, value);
  return {indices.variable(name, {0, INT64_MAX}, kDataTag),
          in_range ? 1 : indices.variable(name + " >= 0", {0, 1}, kDataTag)};
}

// Returns false once the frame has asked for all that it needs.
bool Puller::add_requests(Frame& frame) {
  const Node* node = frame.self.node;
  const std::vector<Point>& points = frame.self.batch->points;
  const bool first = frame.operands.empty();
  if (frame.self.held != nullptr || node->operands.empty() || frame.has_source || (!first && node->op != Op::view))
    return false;
  const auto ask_alike = [&](const Node* operand) {
    frame.operands.push_back({operand, frame.self.batch, held_.contains(operand) ? &held_.at(operand) : nullptr});
  };
  const auto ask = [&](const Node* operand, const std::function<std::optional<Alternative>(std::size_t)>& find) {
    std::vector<std::optional<Point>> found;
    std::vector<std::vector<Expr>> tests;
    for (std::size_t i = 0; i < points.size(); ++i) {
      std::optional<Alternative> alternative = find(i);
      tests.push_back(alternative ? std::move(alternative->tests) : std::vector<Expr>{});
      found.push_back(alternative ? std::optional(std::move(alternative->point)) : std::nullopt);
    }
    frame.operands.push_back(request(operand, std::move(found), node));
    frame.operands.back().tests = std::move(tests);
  };
  const Node* source = node->operands[0];
  if (is_map(node->op)) {
    for (const Node* operand : maps_.sources(node, points.size())) ask_alike(operand);
  } else if (is_gather(node) && first) {
    for (const Node* index : std::span(node->operands).subspan(1)) ask_alike(index);
  } else if (node->op == Op::view) {
    std::vector<Index> indices(1);  // numbered as operands are
    for (const Request& index : frame.operands) indices.push_back({index.node, answer(index)});
    frame.operands.clear();
    frame.has_source = true;
    ask(source, [&](std::size_t i) {
      Alternative result{through_subscripts(points[i], node->subscripts)};
      result.tests = apply_indices(result.point, i, node->subscripts, source->shape, indices);
      return result;
    });
  } else if (node->op == Op::reshape) {
    const std::vector<AxisGroup> groups = reshape_groups(node->shape, source->shape);
    ask(source, [&](std::size_t i) { return Alternative{through_reshape(points[i], node, groups)}; });
  } else if (node->op == Op::concatenate) {
    for (int part = 0; part < std::ssize(node->operands); ++part) {
      ask(node->operands[part], [&](std::size_t i) { return in_part(points[i], node, part); });
    }
  } else if (node->op == Op::store && !is_scatter(node)) {
    ask(node->operands[1], [&](std::size_t i) { return in_stored_value(points[i], node); });
    const Request stored = frame.operands[0];
    ask(source, [&](std::size_t i) {
      return stored.positions[i] >= 0 && stored.tests[i].empty() ? std::nullopt : std::optional(Alternative{points[i]});
    });
  } else {
    fail_internal("a {} node was not scheduled", op_info(node->op).name);
  }
  return true;
}

// Each element comes from the first operand whose tests hold.
Value Puller::select(const Frame& frame) {
  const Node* node = frame.self.node;
  // A load that is switched off gives the zero that an index out of range should.
  const bool may_miss = is_gather(node) && !frame.operands[0].tests[0].empty() &&
                        (node->operands[0]->op != Op::input || frame.operands[0].held != nullptr);
  std::vector<std::vector<Choice>> choices(frame.self.batch->points.size());
  for (const Request& operand : frame.operands) {
    const Value value = answer(operand);
    for (std::size_t i = 0; i < choices.size(); ++i) {
      if (operand.positions[i] < 0) continue;
      const bool is_last = &operand == &frame.operands.back() && !may_miss;
      choices[i].push_back(
          {is_last || operand.tests[i].empty() ? "true" : context_.indices.spell_all(operand.tests[i]), value[i]});
    }
  }
  for (std::vector<Choice>& candidates : choices) {
    if (may_miss || candidates.empty()) candidates.push_back({"", context_.values.constant(node->type, 0)});
  }
  return context_.values.select(context_.graph.name(node), node->type, choices);
}

Value Puller::emit(const Frame& frame) {
  const Node* node = frame.self.node;
  const std::vector<Point>& points = frame.self.batch->points;
  Values& values = context_.values;
  if (frame.self.held != nullptr) return frame.self.held->get(points);
  if (node->op == Op::input) return accesses.load(node->parameter, points);
  if (node->op == Op::scalar) {
    if (const auto fixed = node->value.constant())
      return Value(points.size(), values.constant(node->type, to_bits(*fixed, node->type)));
    return values.all_of(
        values.add({context_.signature.host_value(node->value, node->type), node->type, Variable::Form::scalar}),
        points.size());
  }
  if (node->op == Op::iota) {
    std::vector<std::string> coordinates;
    coordinates.reserve(points.size());
    for (const Point& point : points)
      coordinates.push_back(fmt::format("{}({})", c_type(node->type), context_.indices.spell(point.index[0])));
    return values.list(context_.graph.name(node), node->type, coordinates);
  }
  if (!is_map(node->op)) return select(frame);
  std::vector<Value> sources;
  for (const Request& operand : frame.operands) sources.push_back(answer(operand));
  return maps_.emit(node, sources);
}

Value Puller::pull(const Node* node, std::vector<Point> points) {
  const Request root = request(node, {std::make_move_iterator(points.begin()), std::make_move_iterator(points.end())});
  const auto is_missing = [&](const Request& r) { return !r.batch->points.empty() && !known_.contains(r.key()); };
  std::vector<Frame> stack;
  if (is_missing(root)) stack.push_back({root});
  while (!stack.empty()) {
    Frame& frame = stack.back();
    if (const auto next = std::find_if(frame.operands.begin(), frame.operands.end(), is_missing);
        next != frame.operands.end()) {
      Frame operand{{next->node, next->batch, next->held}};
      stack.push_back(std::move(operand));
    } else if (!add_requests(frame)) {
      known_[frame.self.key()] = emit(frame);
      stack.pop_back();
    }
  }
  return answer(root);
}

std::vector<Point> Puller::targets(const Write& write, const std::vector<Point>& points) {
  std::vector<Index> indices;
  for (const Node* index : write.indices) indices.push_back({index, pull(index, points)});
  std::vector<Point> result;
  for (std::size_t i = 0; i < points.size(); ++i) {
    Point& target = result.emplace_back(through_subscripts(points[i], write.subscripts));
    // Unlike a load, a store from a point that does not exist is wrong even where its address is in range.
    for (const Condition& condition : points[i].conditions) target.require(condition.test, kNoAxis);
    apply_indices(target, i, write.subscripts, context_.graph.parameters[write.parameter].shape, indices);
  }
  return result;
}

}  // namespace frit
