#pragma once

#include <list>
#include <memory>

#include "codegen/lower/distributed_value.h"
#include "codegen/lower/global_memory.h"
#include "codegen/lower/maps.h"

namespace frit {

// Makes the code for a node's elements at given points, and for whatever those need that has none yet. A map asks its
// operands for the same points. A view only changes the points, so it costs no code of its own. Loads, and the results
// of earlier stages, end the walk. Answers are remembered by point, which is why a norm reads its row once, though two
// stages use it.
class ElementalEmitter {
 public:
  ElementalEmitter(LowerContext& context, const Schedule& schedule)
      : memory(context), context_(context), values_(context), maps_(context, schedule) {}

  Value emit(const Node* node, std::vector<Point> points);

  // From now on the stage's node comes from `value`.
  void provide(const Stage& stage, DistributedValue value);

  // For a streamed scan, or a chain's collective op: its value at these points, until the loop or condition at hand
  // ends.
  void define(const Node* node, const std::vector<Point>& points, const Value& value);
  // Likewise, from what the node would have been.
  void redefine(const Node* node, const std::vector<Point>& points, const std::function<Value(const Value&)>& change);
  bool is_defined(const Node* node, const std::vector<Point>& points);
  // Follows the points of a value down through its views and gathers, and returns the node beneath those.
  const Node* follow_views(const Node* value, std::vector<Point>& points);
  // The points of a write's target. Those of an indexed store have a test that the index is in range.
  std::vector<Point> targets(const Write& write, const std::vector<Point>& points);

  // Adds a loop or a condition, and afterwards forgets the variables that `fill` made in its body.
  void nest(kir::Statement statement, const std::function<void()>& fill);

  // Later requests get new code, and new loads, but for the results of stages.
  void forget();

  GlobalMemory memory;

 private:
  struct Batch;
  struct Request;
  struct Frame;
  struct IndexVariable {
    Expr coordinate;
    Expr in_range;
  };
  struct Index {
    const Node* node;
    Value value;
  };

  Request request(const Node* node, std::vector<std::optional<Point>> points, const Node* reader = nullptr);
  bool add_requests(Frame& frame);
  Value answer(const Request& request) const;
  Value compute(const Frame& frame);
  Value select(const Frame& frame);
  Value search(const Frame& frame);
  IndexVariable define_index(const Node* node, const Element& element, const Expr& extent);
  // Sets the coordinates that index tensors give to point number `i`, and returns the tests that they are in range.
  std::vector<Expr> apply_indices(Point& point, std::size_t i, std::span<const Subscript> subscripts,
                                  const Shape& extents, std::span<const Index> indices);

  LowerContext& context_;
  Values values_;
  Maps maps_;
  std::list<DistributedValue> provided_;
  std::map<const Node*, DistributedValue*> for_all_users_;  // by the node
  std::map<const Node*, DistributedValue*> for_gather_;     // by the gather that reads it
  ScopedMap<Fingerprint, Value> known_;
  ScopedMap<std::pair<Element, Expr>, IndexVariable> index_variables_;
};

}  // namespace frit
