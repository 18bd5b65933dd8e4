#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace frit {

// Values with one axis cut in two: a number of chunks, and the elements of each. The last chunks may end in padding,
// which holds anything. A block can work on a chunk only if the value is never joined again on its way to memory, so
// maps and stores are moved to the chunks' side.
class ChunkedValues {
 public:
  ChunkedValues(Graph& graph, Expr count, Expr length)
      : graph_(&graph), count_(std::move(count)), length_(std::move(length)) {}

  bool is_cut_into(const Expr& count, const Expr& length) const { return count == count_ && length == length_; }
  const Node* of(const Node* node, int axis, int depth = 0);
  // The value that has these chunks.
  const Node* joined(const Node* chunks, int axis, const Expr& extent);
  // Makes each result that is maps of a joined value, or an indexed store of one, store its chunks. The graph is the
  // one that was built, wherever it has moved.
  void store_results_by_chunks(Graph& graph);

 private:
  const Node* cut(const Node* node, int axis, int depth);
  const Node* of_view(const Node* view, int axis, int depth);
  Shape cut_shape(Shape shape, int axis) const;
  // Each element's place on the axis before it was cut.
  const Node* places(const Shape& shape, int axis);
  // An index tensor whose padding is out of range.
  const Node* clipped(const Node* chunks, int axis, const Expr& extent);
  const Node* stored(const Node* base, const Node* value, std::vector<Subscript> subscripts,
                     std::span<const Node* const> indices, int axis);

  Graph* graph_;
  Expr count_, length_;
  std::map<std::pair<int, int>, const Node*> known_;  // by node id and axis
  std::map<int, int> joined_axes_;                    // by node id
  std::set<int> clipped_;                             // the index tensors whose padding is out of range
};

}  // namespace frit
