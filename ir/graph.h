#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/op.h"
#include "plan/plan.h"

namespace frit {

class Graph;

using Shape = std::vector<Expr>;

struct Position {
  int line = 0;
  int column = 0;
};

// How a view finds its coordinate on one axis of its source, and a store on one axis of its base.
struct Subscript {
  int axis = -1;  // start + step * (the coordinate on this axis of the result); just `start` if it is -1
  Expr start = 0;
  std::int64_t step = 1;
  int index = -1;  // or else the value of this operand, an integer tensor of the result's shape

  static Subscript along(int axis) { return {.axis = axis}; }
  static Subscript at(Expr start) { return {.start = std::move(start)}; }
  static Subscript by_operand(int index) { return {.index = index}; }
  bool operator==(const Subscript&) const = default;
};

// One value. Its type is the one it is really held in, so every rounding is a cast node: bf16 a + b is
// cast(add(cast(a, f32), cast(b, f32)), bf16).
//
//   input        the caller's tensor `parameter`, as it was before the launch
//   scalar       `value` converted to the type; it has no axes. Only a constant may have a narrow float type.
//   iota         0, 1, 2... along its one axis, as i32 or i64
//   table        the constant `elements`, in row-major order. Only the simplifier makes it.
//   cast         by `rounding`
//   bitcast      between types of one width, neither of them bool
//   where        (bool, if true, if false)
//   assume_unique  its operand, with the promise that as indices no two of its elements name one place
//   view         (source, index tensors...), with one subscript for each axis of the source. At most one subscript
//                follows each axis of the result; an axis that none follows is a broadcast. A negative index counts
//                from the end, and one out of range gives the element whose bits are zero.
//   reshape      the same elements in row-major order
//   concatenate  along axes[0]
//   store        (base, value, index tensors...): the base, with each element of the value put where `subscripts` say.
//                Their `axis` counts in the value, and the index tensors have its shape. Out of range, it is dropped.
//   accumulate   a store that combines each element with what is there, by `combine` as in a reduce. Each subscript is
//                an index tensor, a single coordinate or a whole axis.
//   search       (sorted, values, right): for each value, how many of the integers that ascend along axes[0] are less
//                than it, or, where `right` holds, not greater. The result is i32.
//   reduce       `combine` (add, multiply, maximum, minimum; bit_and, bit_or of bool) over `axes`, which ascend and
//                are absent from the result
//   top_k        the i32 indices of the k greatest along axes[0]: descending, ties to the lower index, NaN greatest,
//                -0 equal to +0. k is the result's extent there, a constant of at least 1, or else the operand's
//                own extent, which makes it a sort.
//   top_values   the values at those indices, but for the sign of a zero and the bits of a NaN. It is cheaper than a
//                view by top_k, and only the simplifier makes it, where the difference cannot show.
//   matmul       [batch..., M, K] times [batch..., K, N]. The operands may have any types, and count as if cast to the
//                result's, which has 32 bits or more and is what the sum is kept in. ir/matmul.h has its other forms.
//   partial_reduce  a reduce with one more axis in front, along which the terms are shared out in any way. Only the
//                compiler makes it, as a result, and then reduces that axis.
//   share        a reduce or a matmul with one more axis in front, along which its terms are shared out. The other
//                operands are shared out alike, and terms that need one of those get its result for their own share.
//                Only the compiler makes it, as a result.
//   scan         one `component` of the inclusive scan of its operands along axes[0], by `combiner` (ir/combiner.h).
//                With `reverse` it starts from the end.
//   histogram    (indices, weights): along axes[0], the sum of the 32-bit weights that an accumulate would bring to
//                each place of the result. Only the compiler makes it.
//   cutoff       (keys, weights, target): the i32 index of the first element along axes[0], in top_k's order of the
//                integer keys, at which the running sum of the u64 weights reaches the target, or 1 if that is more;
//                -1 if it never does. The result and the target have extent 1 there.
struct Node {
  Op op;
  DType type;
  Shape shape;
  std::vector<const Node*> operands;
  int parameter = -1;
  Expr value;
  Rounding rounding;
  std::vector<Subscript> subscripts;
  std::vector<int> axes;
  Op combine = Op::add;
  std::vector<Bits> elements;
  std::shared_ptr<const Graph> combiner;
  int component = 0;
  bool reverse = false;
  bool relaxed = false;

  // Not part of a node's identity.
  Position position;
  int id = -1;  // operands have lower ones

  int rank() const { return static_cast<int>(shape.size()); }
};

inline bool is_collective(const Node* node) { return is_collective(node->op); }
inline bool is_matmul(const Node* node) { return node->op == Op::matmul; }
inline bool is_scan(const Node* node) { return node->op == Op::scan; }
inline bool is_top_k(const Node* node) { return node->op == Op::top_k || node->op == Op::top_values; }
inline bool is_gather(const Node* node) { return node->op == Op::view && node->operands.size() > 1; }
inline bool is_scatter(const Node* node) { return node->op == Op::store && node->operands.size() > 2; }

// The value that a reduction starts from.
Expr identity_of(Op combine, DType type);

// What a launch leaves in a parameter: `value` has its type and shape.
struct Result {
  int parameter;
  const Node* value;
};

// A program for one signature: an arena of immutable nodes, in which equal nodes are one node.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  std::vector<PlanParameter> parameters;  // inputs by first appearance, then outputs
  std::vector<Result> results;
  Position position;  // given to new nodes that have none

  const Node* add(Node node);

  // These work out the type and shape, and return the operand where the op would change nothing.
  const Node* input(int parameter);
  const Node* scalar(Expr value, DType type);
  const Node* iota(Expr extent, DType type);
  const Node* map(Op op, std::vector<const Node*> operands);
  const Node* cast(const Node* value, DType type, Rounding rounding = {});
  const Node* bitcast(const Node* value, DType type);
  const Node* view(const Node* source, Shape shape, std::vector<Subscript> subscripts,
                   std::span<const Node* const> indices = {});
  const Node* reshape(const Node* source, Shape shape);
  const Node* concatenate(std::vector<const Node*> parts, int axis);
  const Node* store(const Node* base, const Node* value, std::vector<Subscript> subscripts,
                    std::span<const Node* const> indices = {});
  const Node* accumulate(Op combine, const Node* base, const Node* value, std::vector<Subscript> subscripts,
                         std::span<const Node* const> indices);
  const Node* search(const Node* sorted, const Node* values, const Node* right, int axis);
  const Node* reduce(Op combine, const Node* source, std::vector<int> axes);
  const Node* top_k(const Node* source, int axis, Expr k);
  const Node* matmul(const Node* a, const Node* b, DType type, bool relaxed = false);

  // Common views.
  const Node* full(Shape shape, Expr value, DType type);
  const Node* coordinate(Shape shape, int axis, DType type);  // each element's position along `axis`
  const Node* transpose(const Node* source, std::span<const int> order);
  const Node* take_along(const Node* source, const Node* indices, int axis);  // the other axes agree

  // The user's name for a value, for generated code and dumps. The first one given stays; empty if there is none.
  void set_name(const Node* node, std::string_view name);
  const std::string& name(const Node* node) const { return names_[node->id]; }

  int size() const { return static_cast<int>(nodes_.size()); }
  std::vector<std::string> parameter_names() const;
  // The nodes that the results need, operands first.
  std::vector<const Node*> live_nodes() const;
  // Equal for graphs that were built alike.
  Fingerprint fingerprint() const;

 private:
  std::deque<Node> nodes_;
  std::vector<std::string> names_;
  std::unordered_map<Fingerprint, const Node*, Fingerprint::Hash> by_content_;
};

// The nodes that `roots` need, operands first. The walk includes, and does not go past, nodes for which `stop` holds.
std::vector<const Node*> reachable(std::span<const Node* const> roots,
                                   const std::function<bool(const Node*)>& stop = {});

// A new graph made of what `rule` returns for each live node. The rule gets the node with its operands already
// rewritten, and keeps it with `return graph.add(node)`.
Graph rewrite(const Graph& source, const std::function<const Node*(Graph& graph, Node node)>& rule);

}  // namespace frit
