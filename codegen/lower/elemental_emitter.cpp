#include "codegen/lower/elemental_emitter.h"

#include <algorithm>

#include "compiler/passes/constancy.h"
#include "support/error.h"

namespace frit {

using namespace kir;

namespace {

bool is_loaded(const Node* node) { return node->op == Op::input || node->op == Op::table; }

// The coordinate beneath the plain views of a value that has one axis there.
Expr coordinate_under_views(const Node* value, Point point) {
  for (const Node* source = under_views(value); value != source; value = value->operands[0])
    point = through_move(point, value);
  return point.index[0];
}

// The value at the point of an index tensor that is only views of an iota.
std::optional<Expr> counted_index(const Node* index, const Point& point) {
  return under_views(index)->op == Op::iota ? std::optional(coordinate_under_views(index, point)) : std::nullopt;
}

// An index such as arange(n) // 128 stays an expression, so that the points which share an element are seen to.
// This sets those coordinates of the gather's source for the point `at`, and returns the subscripts that are left.
std::vector<Subscript> apply_repeats(Alternative& source, const Node* gather, const Point& at) {
  std::vector<Subscript> subscripts = gather->subscripts;
  for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
    const Node* index = subscripts[axis].index < 0 ? nullptr : gather->operands[subscripts[axis].index];
    const std::int64_t repeats = index == nullptr ? 0 : repeat_count(under_views(index));
    if (repeats == 0) continue;
    const Expr coordinate = floor_div(coordinate_under_views(index, at), repeats);
    const Expr in_range = less(coordinate, gather->operands[0]->shape[axis]);
    if (in_range.constant() || coordinate.range().low < 0) continue;
    source.point.index[axis] = coordinate;
    source.point.require(in_range, axis_bit(axis));
    source.tests.push_back(in_range);
    subscripts[axis].index = -1;
  }
  return subscripts;
}

}  // namespace

// Distinct points.
struct ElementalEmitter::Batch {
  std::vector<Point> points;
  Fingerprint fingerprint;
};

struct ElementalEmitter::Request {
  const Node* node;
  std::shared_ptr<const Batch> batch;
  DistributedValue* provider = nullptr;
  // For each point of the asker, its place in the batch, or -1. Empty if the batch is the asker's own.
  std::vector<int> positions;
  std::vector<std::vector<Expr>> tests;  // for each point of the asker, what must hold for this to be its element

  Fingerprint key() const { return Fingerprint(batch->fingerprint).add(node->id).add(provider == nullptr ? 0 : 1); }
};

// A node whose code waits for that of its operands. A stack of these stands in for recursion, which a long program
// would overflow.
struct ElementalEmitter::Frame {
  Request self;
  std::vector<Request> operands;
  std::size_t answered = 0;
  bool has_source = false;  // of a view, which comes after its index tensors
};

void ElementalEmitter::provide(const Stage& stage, DistributedValue value) {
  DistributedValue* kept = &provided_.emplace_back(std::move(value));
  if (stage.readers.empty()) for_all_users_[stage.node] = kept;
  for (const Node* reader : stage.readers) for_gather_[reader] = kept;
}

void ElementalEmitter::define(const Node* node, const std::vector<Point>& points, const Value& value) {
  const Request own = request(node, {points.begin(), points.end()});
  Value distinct(own.batch->points.size());
  for (std::size_t i = points.size(); i-- > 0;) distinct[own.positions[i]] = value[i];
  known_.add(own.key(), std::move(distinct));
}

void ElementalEmitter::redefine(const Node* node, const std::vector<Point>& points,
                                const std::function<Value(const Value&)>& change) {
  const std::size_t before = known_.size();
  const Value value = change(emit(node, points));
  known_.truncate(before);
  define(node, points, value);
}

bool ElementalEmitter::is_defined(const Node* node, const std::vector<Point>& points) {
  return known_.find(request(node, {points.begin(), points.end()}).key()) != nullptr;
}

void ElementalEmitter::nest(Statement statement, const std::function<void()>& fill) {
  const std::size_t outside[] = {known_.size(), index_variables_.size(), memory.loaded.size()};
  context_.nest(std::move(statement), [&] {
    context_.add(Fence{});
    fill();
  });
  known_.truncate(outside[0]);
  index_variables_.truncate(outside[1]);
  memory.loaded.truncate(outside[2]);
}

void ElementalEmitter::forget() {
  known_.truncate(0);
  index_variables_.truncate(0);
  memory.loaded.truncate(0);
}

ElementalEmitter::Request ElementalEmitter::request(const Node* node, std::vector<std::optional<Point>> points,
                                                    const Node* reader) {
  Request result{node};
  if (for_gather_.contains(reader)) result.provider = for_gather_.at(reader);
  if (for_all_users_.contains(node)) result.provider = for_all_users_.at(node);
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

Value ElementalEmitter::answer(const Request& request) const {
  static const Value kNothing;
  const Value& value = request.batch->points.empty() ? kNothing : *known_.find(request.key());
  if (request.positions.empty()) return value;
  Value placed;
  for (int position : request.positions) placed.push_back(position < 0 ? Element{} : value[position]);
  return placed;
}

std::vector<Expr> ElementalEmitter::apply_indices(Point& point, std::size_t i, std::span<const Subscript> subscripts,
                                                  const Shape& extents, std::span<const Index> indices) {
  std::vector<Expr> tests;
  for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
    if (subscripts[axis].index < 0) continue;
    const auto& [node, value] = indices[subscripts[axis].index];
    const std::pair key(value[i], extents[axis]);
    const IndexVariable* found = index_variables_.find(key);
    if (found == nullptr) found = &index_variables_.add(key, define_index(node, value[i], extents[axis]));
    point.index[axis] = found->coordinate;
    point.require(found->in_range, axis_bit(axis));
    if (found->in_range != 1) tests.push_back(found->in_range);
  }
  return tests;
}

ElementalEmitter::IndexVariable ElementalEmitter::define_index(const Node* node, const Element& element,
                                                               const Expr& extent) {
  Symbols& symbols = context_.kernel.symbols;
  // A sort's row may be empty, and then even the 0 that padding gets is out of range.
  const bool in_range =
      node->op == Op::top_k && node->operands[0]->shape[node->axes[0]] == extent && node->shape[node->axes[0]].as_int();
  const Term value = in_range ? element.term()
                              : call(fmt::format("checked_index<{}>", dtype_name(context_.kernel.index_type)),
                                     {element.term(), index(extent)});
  const Expr coordinate = context_.index_variable(symbols.fresh("index"), value, {0, INT64_MAX});
  if (in_range) return {coordinate, 1};
  const Term test = infix(read(context_.variable_of(coordinate)), ">=", number(0));
  return {coordinate, symbols.index_variable(context_.declare(boolean, symbols.fresh("found"), test), {0, 1})};
}

// Returns false once the frame has asked for all that it needs.
bool ElementalEmitter::add_requests(Frame& frame) {
  const Node* node = frame.self.node;
  const std::vector<Point>& points = frame.self.batch->points;
  const bool first = frame.operands.empty();
  if (frame.self.provider != nullptr || node->operands.empty() || frame.has_source || (!first && node->op != Op::view))
    return false;
  const auto ask_alike = [&](const Node* operand) {
    frame.operands.push_back(
        {operand, frame.self.batch, for_all_users_.contains(operand) ? for_all_users_.at(operand) : nullptr});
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
  } else if (node->op == Op::search || (is_gather(node) && first)) {
    for (const Node* index : std::span(node->operands).subspan(1)) ask_alike(index);
  } else if (node->op == Op::view) {
    std::vector<Index> indices(1);  // numbered as operands are
    for (const Request& index : frame.operands) indices.push_back({index.node, answer(index)});
    frame.operands.clear();
    frame.answered = 0;
    frame.has_source = true;
    ask(source, [&](std::size_t i) {
      Alternative result{through_subscripts(points[i], node->subscripts)};
      if (!is_gather(node)) return result;
      const std::vector<Subscript> rest = apply_repeats(result, node, points[i]);
      std::ranges::move(apply_indices(result.point, i, rest, source->shape, indices), std::back_inserter(result.tests));
      return result;
    });
  } else if (node->op == Op::reshape) {
    const std::vector<AxisGroup> groups = reshape_groups(node->shape, source->shape);
    ask(source, [&](std::size_t i) { return Alternative{through_reshape(points[i], node, groups)}; });
  } else if (node->op == Op::concatenate) {
    Expr start = 0;
    for (int part = 0; part < std::ssize(node->operands); ++part) {
      ask(node->operands[part], [&](std::size_t i) { return in_part(points[i], node, part, start); });
      start = start + node->operands[part]->shape[node->axes[0]];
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
Value ElementalEmitter::select(const Frame& frame) {
  const Node* node = frame.self.node;
  // A load that is switched off gives the zero that an index out of range should.
  const bool may_miss = is_gather(node) && !std::ranges::all_of(frame.operands[0].tests, &std::vector<Expr>::empty) &&
                        (!is_loaded(node->operands[0]) || frame.operands[0].provider != nullptr);
  std::vector<std::vector<Choice>> choices(frame.self.batch->points.size());
  for (const Request& operand : frame.operands) {
    const Value value = answer(operand);
    for (std::size_t i = 0; i < choices.size(); ++i) {
      if (operand.positions[i] < 0) continue;
      choices[i].push_back({all_of(operand.tests[i]), value[i]});
    }
  }
  for (std::vector<Choice>& candidates : choices) {
    if (may_miss || candidates.empty()) candidates.push_back({{}, values_.constant(node->type, 0)});
  }
  return values_.select(context_.graph.name(node), node->type, choices);
}

// A binary search, which finds each count a bit at a time from the top.
Value ElementalEmitter::search(const Frame& frame) {
  const Node* node = frame.self.node;
  const std::vector<Point>& points = frame.self.batch->points;
  const int axis = node->axes[0];
  const Expr& length = node->operands[0]->shape[axis];
  const Value wanted = answer(frame.operands[0]), right = answer(frame.operands[1]);
  Symbols& symbols = context_.kernel.symbols;
  const Variable* counts = values_.make(Variable::Kind::array, context_.graph.name(node), i32, points.size(), true);
  context_.add(ForEach{counts, number(0)});
  std::vector<Subscript> subscripts(node->rank());
  for (int i = 0; i < node->rank(); ++i) subscripts[i].axis = i == axis ? -1 : i;

  const Expr bits = apply(Fn::bit_width, std::vector{length});
  const Expr turn = context_.counter(symbols.fresh("turn"));
  nest(Loop{context_.variable_of(turn), number(0), index(bits)}, [&] {
    const Term step =
        read(context_.declare(i32, symbols.fresh("step"), infix(number(1), "<<", index(bits - 1 - turn))));
    std::vector<Point> probes;
    for (int i = 0; i < std::ssize(points); ++i) {
      Point& probe = probes.emplace_back(through_subscripts(points[i], subscripts));
      probe.index[axis] =
          context_.index_variable(symbols.fresh("probe"), scaled(infix(read(counts, number(i)), "+", step), 1, -1));
      probe.require(less(probe.index[axis], length), axis_bit(axis));
    }
    const Value found = emit(node->operands[0], probes);
    for (int i = 0; i < std::ssize(points); ++i) {
      const Expr is_inside = less(probes[i].index[axis], length);
      const Term passes = call("is_before", {found[i].term(), wanted[i].term(), right[i].term()});
      const Term count = read(counts, number(i));
      context_.add(
          Assign{count, call("pick", {infix(all_of({&is_inside, 1}), "&", passes), infix(count, "+", step), count})});
    }
  });
  return elements_of(counts, points.size());
}

Value ElementalEmitter::compute(const Frame& frame) {
  const Node* node = frame.self.node;
  const std::vector<Point>& points = frame.self.batch->points;
  if (frame.self.provider != nullptr) return frame.self.provider->get(points);
  if (is_loaded(node)) return memory.load(node, points);
  if (node->op == Op::scalar) {
    const std::optional<Number> fixed = node->value.constant();
    return Value(points.size(), fixed ? values_.constant(node->type, to_bits(*fixed, node->type))
                                      : Element{context_.kernel.symbols.argument(node->value, node->type)});
  }
  if (node->op == Op::iota) {
    std::vector<Term> coordinates;
    coordinates.reserve(points.size());
    for (const Point& point : points) coordinates.push_back(kir::convert(node->type, index(point.index[0])));
    return values_.list(context_.graph.name(node), node->type, std::move(coordinates));
  }
  if (node->op == Op::search) return search(frame);
  if (!is_map(node->op)) return select(frame);
  std::vector<Value> sources;
  for (const Request& operand : frame.operands) sources.push_back(answer(operand));
  return maps_.emit(node, sources);
}

Value ElementalEmitter::emit(const Node* node, std::vector<Point> points) {
  const Request root = request(node, {std::make_move_iterator(points.begin()), std::make_move_iterator(points.end())});
  const auto is_missing = [&](const Request& r) { return !r.batch->points.empty() && known_.find(r.key()) == nullptr; };
  std::vector<Frame> stack;
  if (is_missing(root)) stack.push_back({root});
  while (!stack.empty()) {
    Frame& frame = stack.back();
    while (frame.answered < frame.operands.size() && !is_missing(frame.operands[frame.answered])) ++frame.answered;
    if (frame.answered < frame.operands.size()) {
      const Request& next = frame.operands[frame.answered];
      Frame operand{{next.node, next.batch, next.provider}};
      stack.push_back(std::move(operand));
    } else if (!add_requests(frame)) {
      known_.add(frame.self.key(), compute(frame));
      stack.pop_back();
    }
  }
  return answer(root);
}

const Node* ElementalEmitter::follow_views(const Node* value, std::vector<Point>& points) {
  for (; value->op == Op::view || value->op == Op::reshape; value = value->operands[0]) {
    const Shape& extents = value->operands[0]->shape;
    std::vector<Index> indices(1);  // numbered as operands are
    for (const Node* index : std::span(value->operands).subspan(1)) indices.push_back({index, emit(index, points)});
    const std::vector<AxisGroup> groups =
        value->op == Op::view ? std::vector<AxisGroup>() : reshape_groups(value->shape, extents);
    for (std::size_t i = 0; i < points.size(); ++i) {
      points[i] = value->op == Op::view ? through_subscripts(points[i], value->subscripts)
                                        : through_reshape(points[i], value, groups);
      apply_indices(points[i], i, value->subscripts, extents, indices);
    }
  }
  return value;
}

std::vector<Point> ElementalEmitter::targets(const Write& write, const std::vector<Point>& points) {
  std::vector<Index> indices;
  std::vector<Subscript> subscripts = write.subscripts;
  for (const Node* index : write.indices)
    indices.push_back({index, counted_index(index, points[0]) ? Value() : emit(index, points)});
  // An index that only counts stays an expression, so that neighbours are seen to be neighbours.
  for (Subscript& subscript : subscripts) {
    if (subscript.index >= 0 && indices[subscript.index].value.empty()) subscript.index = -1;
  }
  const Shape& extents = context_.graph.parameters[write.parameter].shape;
  std::vector<Point> result;
  for (std::size_t i = 0; i < points.size(); ++i) {
    Point& target = result.emplace_back(write.moves.empty() ? through_subscripts(points[i], write.subscripts)
                                                            : through_moves(points[i], write.moves));
    // Unlike a load, a store from a point that does not exist is wrong even where its address is in range.
    for (const Condition& condition : points[i].conditions) target.require(condition.test, kNoAxis);
    apply_indices(target, i, subscripts, extents, indices);
    for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
      if (subscripts[axis].index == write.subscripts[axis].index) continue;
      target.index[axis] = counted_index(write.indices[write.subscripts[axis].index], points[i]).value_or(0);
      const Expr in_range = less(target.index[axis], extents[axis]);
      if (!target.require(in_range, axis_bit(axis))) target.conditions.push_back({in_range, kNoAxis});
    }
  }
  return result;
}

}  // namespace frit
