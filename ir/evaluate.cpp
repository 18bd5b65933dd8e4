#include "ir/evaluate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/combiner.h"
#include "ir/matmul.h"
#include "support/error.h"

namespace frit {
namespace {

using Sizes = std::vector<std::int64_t>;

std::int64_t element_count(std::span<const std::int64_t> sizes) {
  if (std::find(sizes.begin(), sizes.end(), 0) != sizes.end()) return 0;
  std::int64_t count = 1;
  for (std::int64_t size : sizes) {
    if (size < 0) fail_internal("a value has the size {}", size);
    if (__builtin_mul_overflow(count, size, &count) || count > std::int64_t{1} << 40) {
      fail("a value of this program has too many elements for the reference evaluator");
    }
  }
  return count;
}

// A node's elements, in row-major order.
struct Value {
  Sizes sizes;
  std::vector<Bits> elements;

  std::int64_t stride(int axis) const { return element_count(std::span(sizes).subspan(axis + 1)); }
};

// Calls visit(n, start + coordinates . strides) for the nth element of a shape, in row-major order.
template <class Visit>
void walk(const Sizes& sizes, std::int64_t start, std::span<const std::int64_t> strides, Visit visit) {
  Sizes at(sizes.size());
  const std::int64_t count = element_count(sizes);
  for (std::int64_t n = 0, offset = start; n < count; ++n) {
    visit(n, offset);
    for (std::size_t axis = sizes.size(); axis-- > 0;) {
      if (++at[axis] < sizes[axis]) {
        offset += strides[axis];
        break;
      }
      offset -= (sizes[axis] - 1) * strides[axis];
      at[axis] = 0;
    }
  }
}

// The elements along one axis, at fixed coordinates on the others.
struct Line {
  std::int64_t first, step, length;

  // The lines are numbered in row-major order, so values that differ only on that axis number them alike.
  Line(const Value& value, int axis, std::int64_t number) : step(value.stride(axis)), length(value.sizes[axis]) {
    first = number / step * length * step + number % step;
  }
  std::int64_t operator[](std::int64_t i) const { return first + i * step; }
};

std::int64_t line_count(const Value& value, int axis) { return std::ssize(value.elements) / value.sizes[axis]; }

// The coordinate that an index means, or -1 if it is out of range.
std::int64_t resolve_index(DType type, Bits bits, std::int64_t size) {
  std::int64_t index = decode_integer(type, bits);
  if (index < 0 && is_signed_integer(type)) index += size;
  return index >= 0 && index < size ? index : -1;
}

// A key that grows with the value, in which NaN is greatest and -0 equals +0.
std::uint64_t order_key(DType type, Bits bits) {
  constexpr std::uint64_t kTop = std::uint64_t{1} << 63;
  if (!is_float(type)) return static_cast<std::uint64_t>(decode_integer(type, bits)) ^ (type == u64 ? 0 : kTop);
  const double value = decode_float(type, bits);
  if (std::isnan(value)) return UINT64_MAX;
  const auto magnitude = std::bit_cast<std::uint64_t>(std::fabs(value));
  return value < 0 ? kTop - magnitude : kTop + magnitude;
}

// Neumaier's summation in long double, so that the order of the terms all but cannot matter.
struct Sum {
  long double total = 0;
  long double lost = 0;

  void add(long double term) {
    const long double next = total + term;
    if (std::isfinite(next)) lost += std::fabs(total) >= std::fabs(term) ? total - next + term : term - next + total;
    total = next;
  }
  long double result() const { return total + lost; }
};

struct Product {
  long double total = 1;

  void add(long double factor) { total *= factor; }
  long double result() const { return total; }
};

Bits round_to(DType type, long double value) {
  return encode_float(type, type == f32 ? static_cast<float>(value) : static_cast<double>(value));
}

Bits starting_bits(Op combine, DType type) {
  switch (combine) {
    case Op::multiply:
    case Op::bit_and: return 1;
    case Op::maximum: return is_float(type) ? encode_float(type, -HUGE_VAL) : encode_integer(type, integer_min(type));
    case Op::minimum: return is_float(type) ? encode_float(type, HUGE_VAL) : integer_max(type);
    default: return 0;
  }
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, std::span<const Binding> bindings)
      : graph_(graph), bindings_(bindings), values_(graph.size()) {}

  void run() {
    const std::vector<const Node*> nodes = graph_.live_nodes();
    std::vector<int> uses(graph_.size());
    for (const Result& result : graph_.results) ++uses[result.value->id];
    for (const Node* node : nodes) {
      for (const Node* operand : node->operands) ++uses[operand->id];
    }
    for (const Node* node : nodes) {
      Value& value = values_[node->id];
      for (const Expr& extent : node->shape) value.sizes.push_back(integer(extent));
      value.elements.resize(element_count(value.sizes));
      if (!value.elements.empty()) compute(*node, value);
      for (const Node* operand : node->operands) {
        if (--uses[operand->id] == 0) values_[operand->id] = {};
      }
    }
    for (const Result& result : graph_.results) {
      const Value& value = values_[result.value->id];
      const Binding& binding = bound_tensor(result.parameter, value);
      walk(value.sizes, 0, binding.strides, [&](std::int64_t n, std::int64_t offset) {
        write_element(binding.data, binding.type, offset, value.elements[n]);
      });
    }
  }

 private:
  std::int64_t integer(const Expr& expr) const { return evaluate(expr, bindings_).integer; }
  const Value& operand(const Node& node, int index) const { return values_[node.operands[index]->id]; }

  const Binding& bound_tensor(int parameter, const Value& value) const {
    const Binding& binding = bindings_[parameter];
    const PlanParameter& expected = graph_.parameters[parameter];
    if (binding.type != expected.type || Sizes(binding.shape.begin(), binding.shape.end()) != value.sizes) {
      fail_internal("the evaluator was given '{}' with the wrong type or shape", expected.name);
    }
    return binding;
  }

  void compute(const Node& node, Value& out) const {
    switch (node.op) {
      case Op::input: return load(node, out);
      case Op::scalar: out.elements[0] = to_bits(evaluate(node.value, bindings_), node.type); return;
      case Op::iota: return std::iota(out.elements.begin(), out.elements.end(), Bits{0});
      case Op::table: out.elements = node.elements; return;
      case Op::view: return view(node, out);
      case Op::reshape: return copy(operand(node, 0), out);
      case Op::concatenate: return concatenate(node, out);
      case Op::store: return store(node, out);
      case Op::accumulate: return accumulate(node, out);
      case Op::search: return search(node, out);
      case Op::reduce: return reduce(node, out);
      case Op::scan:
        return is_float(node.type) && is_plain_sum(*node.combiner) ? running_sum(node, out) : scan(node, out);
      case Op::histogram: return histogram(node, out);
      case Op::cutoff: return cutoff(node, out);
      case Op::top_k:
      case Op::top_values: return top(node, out);
      case Op::matmul: return is_float(node.type) ? matmul<long double>(node, out) : matmul<Bits>(node, out);
      default: return map(node, out);
    }
  }

  void load(const Node& node, Value& out) const {
    const Binding& binding = bound_tensor(node.parameter, out);
    walk(out.sizes, 0, binding.strides,
         [&](std::int64_t n, std::int64_t offset) { out.elements[n] = read_element(binding.data, node.type, offset); });
  }

  static void copy(const Value& source, Value& out) {
    if (source.elements.size() != out.elements.size()) fail_internal("a reshape changes the number of elements");
    out.elements = source.elements;
  }

  void map(const Node& node, Value& out) const {
    const std::size_t arity = node.operands.size();
    std::array<const Bits*, 3> sources{};
    for (std::size_t i = 0; i < arity; ++i) {
      const Value& source = operand(node, static_cast<int>(i));
      if (source.sizes != out.sizes) fail_internal("the operands of {} differ in shape", op_info(node.op).name);
      sources[i] = source.elements.data();
    }
    std::array<Bits, 3> elements{};
    for (std::size_t n = 0; n < out.elements.size(); ++n) {
      for (std::size_t i = 0; i < arity; ++i) elements[i] = sources[i][n];
      out.elements[n] = evaluate_map(node, {elements.data(), arity});
    }
  }

  // Calls visit(n, offset) for each element n of a shape that the node's subscripts take to an element of `whole`.
  template <class Visit>
  void follow_subscripts(const Node& node, const Value& whole, const Sizes& sizes, Visit visit) const {
    if (element_count(sizes) == 0) return;
    struct Indexed {
      DType type;
      const Bits* indices;
      std::int64_t size, stride;
    };
    std::vector<Indexed> indexed;
    std::int64_t start = 0;
    Sizes strides(sizes.size());
    for (int axis = 0; axis < std::ssize(node.subscripts); ++axis) {
      const Subscript& subscript = node.subscripts[axis];
      const std::int64_t size = whole.sizes[axis], stride = whole.stride(axis);
      if (subscript.index >= 0) {
        const Value& indices = operand(node, subscript.index);
        if (indices.sizes != sizes) fail_internal("an index tensor has the wrong shape");
        indexed.push_back({node.operands[subscript.index]->type, indices.elements.data(), size, stride});
        continue;
      }
      const std::int64_t steps = subscript.axis < 0 ? 0 : sizes[subscript.axis] - 1;
      const std::int64_t first = integer(subscript.start), last = first + subscript.step * steps;
      if (std::min(first, last) < 0 || std::max(first, last) >= size) {
        fail_internal("a {} reaches from {} to {} on an axis of {}", op_info(node.op).name, first, last, size);
      }
      start += first * stride;
      if (steps > 0) strides[subscript.axis] = subscript.step * stride;
    }
    walk(sizes, start, strides, [&](std::int64_t n, std::int64_t offset) {
      for (const Indexed& axis : indexed) {
        const std::int64_t index = resolve_index(axis.type, axis.indices[n], axis.size);
        if (index < 0) return;
        offset += index * axis.stride;
      }
      visit(n, offset);
    });
  }

  void view(const Node& node, Value& out) const {
    const Value& source = operand(node, 0);
    follow_subscripts(node, source, out.sizes,
                      [&](std::int64_t n, std::int64_t offset) { out.elements[n] = source.elements[offset]; });
  }

  void store(const Node& node, Value& out) const {
    const Value& part = operand(node, 1);
    copy(operand(node, 0), out);
    follow_subscripts(node, out, part.sizes,
                      [&](std::int64_t n, std::int64_t offset) { out.elements[offset] = part.elements[n]; });
  }

  void concatenate(const Node& node, Value& out) const {
    const int axis = node.axes[0];
    const std::int64_t inner = out.stride(axis);
    const std::int64_t outer = std::ssize(out.elements) / inner / out.sizes[axis];
    auto next = out.elements.begin();
    for (std::int64_t row = 0; row < outer; ++row) {
      for (const Node* part_node : node.operands) {
        const Value& part = values_[part_node->id];
        const std::int64_t run = part.sizes[axis] * inner;
        if (std::ssize(part.elements) != outer * run) fail_internal("the parts of a concatenation differ in shape");
        next = std::copy_n(part.elements.begin() + row * run, run, next);
      }
    }
  }

  void reduce(const Node& node, Value& out) const {
    const Value& source = operand(node, 0);
    Sizes strides(source.sizes.size());
    for (int axis = 0, kept = 0; axis < std::ssize(strides); ++axis) {
      if (!std::binary_search(node.axes.begin(), node.axes.end(), axis)) strides[axis] = out.stride(kept++);
    }
    const auto accumulate = [&](auto empty) {
      std::vector totals(out.elements.size(), empty);
      walk(source.sizes, 0, strides,
           [&](std::int64_t n, std::int64_t into) { totals[into].add(decode_float(node.type, source.elements[n])); });
      for (std::size_t n = 0; n < totals.size(); ++n) out.elements[n] = round_to(node.type, totals[n].result());
    };
    if (is_float(node.type) && node.combine == Op::add) return accumulate(Sum{});
    if (is_float(node.type) && node.combine == Op::multiply) return accumulate(Product{});
    const Node step{.op = node.combine, .type = node.type, .operands = {&node, &node}};
    std::fill(out.elements.begin(), out.elements.end(), starting_bits(node.combine, node.type));
    walk(source.sizes, 0, strides, [&](std::int64_t n, std::int64_t into) {
      out.elements[into] = evaluate_map(step, std::array{out.elements[into], source.elements[n]});
    });
  }

  void top(const Node& node, Value& out) const {
    const Value& source = operand(node, 0);
    const int axis = node.axes[0];
    const std::int64_t size = source.sizes[axis], k = out.sizes[axis], inner = out.stride(axis);
    if (k > size) fail_internal("the top {} of {} elements", k, size);
    std::vector<std::pair<std::uint64_t, std::int64_t>> ranked(size);
    for (std::int64_t row = 0; row < std::ssize(out.elements) / k; ++row) {
      const Bits* from = &source.elements[row / inner * size * inner + row % inner];
      Bits* to = &out.elements[row / inner * k * inner + row % inner];
      for (std::int64_t i = 0; i < size; ++i) ranked[i] = {~order_key(node.operands[0]->type, from[i * inner]), i};
      std::partial_sort(ranked.begin(), ranked.begin() + k, ranked.end());
      for (std::int64_t i = 0; i < k; ++i) {
        to[i * inner] = node.op == Op::top_k ? ranked[i].second : from[ranked[i].second * inner];
      }
    }
  }

  void accumulate(const Node& node, Value& out) const {
    const Value& part = operand(node, 1);
    copy(operand(node, 0), out);
    if (is_float(node.type) && node.combine == Op::add) {
      std::unordered_map<std::int64_t, Sum> sums;
      follow_subscripts(node, out, part.sizes, [&](std::int64_t n, std::int64_t offset) {
        const auto [sum, is_new] = sums.try_emplace(offset, Sum{decode_float(node.type, out.elements[offset])});
        sum->second.add(decode_float(node.type, part.elements[n]));
      });
      for (const auto& [offset, sum] : sums) out.elements[offset] = round_to(node.type, sum.result());
      return;
    }
    const Node step{.op = node.combine, .type = node.type, .operands = {&node, &node}};
    follow_subscripts(node, out, part.sizes, [&](std::int64_t n, std::int64_t offset) {
      out.elements[offset] = evaluate_map(step, std::array{out.elements[offset], part.elements[n]});
    });
  }

  void search(const Node& node, Value& out) const {
    const Value &sorted = operand(node, 0), &values = operand(node, 1), &right = operand(node, 2);
    const DType type = node.operands[0]->type;
    for (std::int64_t number = 0; number < line_count(out, node.axes[0]); ++number) {
      const Line from(sorted, node.axes[0], number), to(out, node.axes[0], number);
      std::vector<std::uint64_t> keys(from.length);
      for (std::int64_t i = 0; i < from.length; ++i) keys[i] = order_key(type, sorted.elements[from[i]]);
      for (std::int64_t i = 0; i < to.length; ++i) {
        const auto [first, end] = std::equal_range(keys.begin(), keys.end(), order_key(type, values.elements[to[i]]));
        out.elements[to[i]] = (right.elements[to[i]] != 0 ? end : first) - keys.begin();
      }
    }
  }

  void running_sum(const Node& node, Value& out) const {
    for (std::int64_t number = 0; number < line_count(out, node.axes[0]); ++number) {
      const Line line(out, node.axes[0], number);
      Sum sum;
      for (std::int64_t i = 0; i < line.length; ++i) {
        const std::int64_t at = line[node.reverse ? line.length - 1 - i : i];
        sum.add(decode_float(node.type, operand(node, 0).elements[at]));
        out.elements[at] = round_to(node.type, sum.result());
      }
    }
  }

  void scan(const Node& node, Value& out) const {
    const Graph& combiner = *node.combiner;
    const std::vector<const Node*> steps = combiner.live_nodes();
    const int count = static_cast<int>(node.operands.size());
    std::vector<Bits> so_far(count), found(combiner.size()), operands;
    const auto combine_with = [&](std::int64_t at) {
      for (const Node* step : steps) {
        operands.clear();
        for (const Node* each : step->operands) operands.push_back(found[each->id]);
        const int p = step->parameter;
        found[step->id] = step->op == Op::scalar  ? to_bits(evaluate(step->value, bindings_), step->type)
                          : step->op != Op::input ? evaluate_map(*step, operands)
                          : p < count             ? so_far[p]
                                                  : operand(node, p - count).elements[at];
      }
    };
    for (std::int64_t number = 0; number < line_count(out, node.axes[0]); ++number) {
      const Line line(out, node.axes[0], number);
      for (std::int64_t i = 0; i < line.length; ++i) {
        const std::int64_t at = line[node.reverse ? line.length - 1 - i : i];
        if (i > 0) combine_with(at);
        for (int c = 0; c < count; ++c)
          so_far[c] = i > 0 ? found[combiner.results[c].value->id] : operand(node, c).elements[at];
        out.elements[at] = so_far[node.component];
      }
    }
  }

  void histogram(const Node& node, Value& out) const {
    const Value &indices = operand(node, 0), &weights = operand(node, 1);
    for (std::int64_t number = 0; number < line_count(out, node.axes[0]); ++number) {
      const Line from(indices, node.axes[0], number), to(out, node.axes[0], number);
      for (std::int64_t i = 0; i < from.length; ++i) {
        const std::int64_t bin = resolve_index(node.operands[0]->type, indices.elements[from[i]], to.length);
        if (bin >= 0) out.elements[to[bin]] = (out.elements[to[bin]] + weights.elements[from[i]]) & UINT32_MAX;
      }
    }
  }

  void cutoff(const Node& node, Value& out) const {
    const Value &keys = operand(node, 0), &weights = operand(node, 1);
    for (std::int64_t number = 0; number < std::ssize(out.elements); ++number) {
      const Line line(keys, node.axes[0], number);
      std::vector<std::pair<std::uint64_t, std::int64_t>> ranked(line.length);
      for (std::int64_t i = 0; i < line.length; ++i)
        ranked[i] = {~order_key(node.operands[0]->type, keys.elements[line[i]]), i};
      std::ranges::sort(ranked);
      const Bits target = std::max<Bits>(operand(node, 2).elements[number], 1);
      Bits total = 0;
      const auto reaches = [&](const auto& entry) { return (total += weights.elements[line[entry.second]]) >= target; };
      const auto found = std::ranges::find_if(ranked, reaches);
      out.elements[number] = encode_integer(i32, found == ranked.end() ? -1 : found->second);
    }
  }

  template <class Wide>
  void matmul(const Node& node, Value& out) const {
    constexpr bool kFloats = std::is_floating_point_v<Wide>;
    std::vector<Wide> factors[2];
    for (int side = 0; side < 2; ++side) {
      for (Bits element : operand(node, side).elements) {
        const Bits bits = convert(node.operands[side]->type, node.type, element);
        factors[side].push_back(kFloats ? static_cast<Wide>(decode_float(node.type, bits)) : static_cast<Wide>(bits));
      }
    }
    const std::int64_t rows = out.sizes[node.rank() - 2], columns = out.sizes.back();
    const std::int64_t depth = operand(node, 0).sizes.back();
    const Ragged ragged = ragged_axis(&node);
    std::vector<std::int64_t> ends;  // of the groups
    for (Bits size : ragged == Ragged::no ? std::span<const Bits>() : operand(node, 2).elements)
      ends.push_back((ends.empty() ? 0 : ends.back()) + std::max<std::int64_t>(decode_integer(i32, size), 0));
    for (std::int64_t n = 0; n < std::ssize(out.elements); ++n) {
      std::int64_t row = n / columns, matrix = row / rows, begin = 0, end = depth;
      if (ragged == Ragged::rows) {
        matrix = std::ranges::upper_bound(ends, row) - ends.begin();
        if (matrix == std::ssize(ends)) end = 0;
      } else if (ragged == Ragged::depth) {
        begin = matrix == 0 ? 0 : ends[matrix - 1];
        end = std::min(ends[matrix], depth);
        row %= rows;
        matrix = 0;
      }
      const std::int64_t first = matrix * depth * columns + n % columns;
      Wide total = 0;
      for (std::int64_t k = begin; k < end; ++k) total += factors[0][row * depth + k] * factors[1][first + k * columns];
      out.elements[n] = kFloats ? round_to(node.type, total) : convert(u64, node.type, static_cast<Bits>(total));
    }
  }

  const Graph& graph_;
  std::span<const Binding> bindings_;
  std::vector<Value> values_;  // by node id
};

}  // namespace

void evaluate(const Graph& graph, std::span<const Binding> bindings) { Evaluator(graph, bindings).run(); }

}  // namespace frit
