#pragma once

#include <map>
#include <memory>

#include "codegen/accesses.h"
#include "codegen/exchange.h"
#include "codegen/maps.h"

namespace frit {

// Writes the code for a node's elements at given points, and for whatever they need that has none yet. Views only
// change the points, so they cost no code of their own; loads and held values end the walk.
class Puller {
 public:
  Puller(KernelContext& context, const Section& section)
      : accesses(context, section), context_(context), maps_(context, section) {}

  Value pull(const Node* node, std::vector<Point> points);

  // From now on the site's node comes from `value`.
  void hold(const Site& site, Held value);

  // The points of a write's target. Those of an indexed store have a test that the index is in range.
  std::vector<Point> targets(const Write& write, const std::vector<Point>& points);

  // Runs `body`, and forgets the variables that it made, as C++ does at the end of a block.
  void in_scope(const std::function<void()>& body);

  Accesses accesses;

 private:
  struct Batch;
  struct Request;
  struct Frame;
  struct IndexVariable {
    Expr coordinate;
    Expr in_range;
  };

  Request request(const Node* node, std::vector<std::optional<Point>> points, const Node* reader = nullptr);
  bool add_requests(Frame& frame);
  Value answer(const Request& request) const;
  Value emit(const Frame& frame);
  Value select(const Frame& frame);
  IndexVariable define_index(const Node* node, const Element& element, const Expr& extent);
  struct Index {
    const Node* node;
    Value value;
  };
  // Sets the coordinates that index tensors give to point number `i`, and returns the tests that they are in range.
  std::vector<Expr> apply_indices(Point& point, std::size_t i, std::span<const Subscript> subscripts,
                                  const Shape& extents, std::span<const Index> indices);

  KernelContext& context_;
  Maps maps_;
  std::map<const Node*, Held> held_;      // for every user of the node
  std::map<const Node*, Held*> gathers_;  // for these users alone
  std::list<Held> staged_;
  std::map<Fingerprint, Value> known_;
  std::map<std::pair<std::string, Expr>, IndexVariable> index_variables_;
};

}  // namespace frit
