#include "compiler/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/shapes.h"

namespace frit {
namespace {

// Threads past the end of a tensor still compute an index, which must not overflow.
constexpr std::int64_t kNarrowLimit = (std::int64_t{1} << 31) - (1 << 24);

Shape simplified(Shape shape, const ShapeEnv& shape_env) {
  for (Expr& extent : shape) extent = shape_env.simplify(extent);
  return shape;
}

// A tensor of one value a row, such as a scale, is read an element at a time, so it may lie anywhere.
bool wants_vectors(const PlanParameter& tensor, double largest, const ShapeEnv& shape_env) {
  const Shape shape = simplified(tensor.shape, shape_env);
  if (product(shape) == 1) return false;
  if (nominal_count(shape) * 8 >= largest) return true;
  if (const auto length = shape.back().as_int()) return byte_count(tensor.type, *length) % kVectorBytes == 0;
  // A result of many rows may be a sum of only a few such tensors, and then its stores count.
  return (!tensor.is_written() || shape_env.has_leading_size(product(shape))) &&
         !shape_env.has_leading_size(shape.back());
}

double largest_count(const Graph& graph, const ShapeEnv& shape_env) {
  double largest = 0;
  for (const PlanParameter& tensor : graph.parameters)
    largest = std::max(largest, nominal_count(simplified(tensor.shape, shape_env)));
  return largest;
}

struct Candidate {
  Memory memory;
  Expr condition = 1;
};

// The matrices that go into a matmul through no more than views and casts.
std::set<int> multiplied_inputs(const Graph& graph) {
  std::set<int> found;
  for (const Node* node : graph.live_nodes()) {
    for (const Node* source : node->op == Op::matmul ? node->operands : std::vector<const Node*>()) {
      while (source->op == Op::view || source->op == Op::reshape || source->op == Op::cast)
        source = source->operands[0];
      if (source->op == Op::input && source->rank() >= 2) found.insert(source->parameter);
    }
  }
  return found;
}

// Those, and the tensors that end in a product's rows and columns, however small they are beside its operands.
std::set<int> tiled_tensors(const Graph& graph, const ShapeEnv& shape_env) {
  std::set<int> found = multiplied_inputs(graph);
  const auto matrix_of = [&](const Shape& shape) { return simplified({shape.end() - 2, shape.end()}, shape_env); };
  for (const Node* node : graph.live_nodes()) {
    for (int p = 0; is_matmul(node) && p < std::ssize(graph.parameters); ++p) {
      const Shape& shape = graph.parameters[p].shape;
      if (shape.size() >= 2 && !matrix_of(shape)[1].as_int() && matrix_of(shape) == matrix_of(node->shape))
        found.insert(p);
    }
  }
  return found;
}

// Callers often pass a matmul the transpose of a dense matrix.
std::set<int> choose_transposed(const Graph& graph, Guards& guards) {
  std::set<int> transposed;
  for (int p : multiplied_inputs(graph)) {
    const int last = static_cast<int>(graph.parameters[p].shape.size()) - 1;
    if (guards.prefer(both(equal(Expr::stride(p, last - 1), 1), less(1, Expr::stride(p, last))))) transposed.insert(p);
  }
  return transposed;
}

Candidate candidate(MemoryClass kind, const Graph& graph, const ShapeEnv& shape_env,
                    const std::set<int>& transposed = {}) {
  const double largest = largest_count(graph, shape_env);
  Candidate result{{.kind = kind}};
  const std::set<int> multiplied = tiled_tensors(graph, shape_env);
  std::vector<Expr> needs;
  for (int p = 0; p < std::ssize(graph.parameters); ++p) {
    const PlanParameter& tensor = graph.parameters[p];
    Buffer& buffer = result.memory.buffers.emplace_back();
    if (!tensor.is_tensor()) continue;
    const bool vectors =
        result.memory.has_vectors() && (multiplied.contains(p) || wants_vectors(tensor, largest, shape_env));
    const int dense_axis = static_cast<int>(tensor.shape.size()) - (transposed.contains(p) ? 2 : 1);
    buffer.address = Expr::address(p);
    if (transposed.contains(p)) buffer.dense_axis = dense_axis;
    buffer.alignment = vectors                          ? kVectorBytes
                       : kind == MemoryClass::unaligned ? 1
                                                        : static_cast<int>(byte_count(tensor.type));
    if (buffer.alignment > 1) needs.push_back(equal(apply(Fn::bit_and, {buffer.address, buffer.alignment - 1}), 0));
    buffer.strides = dense_strides(simplified(tensor.shape, shape_env));
    for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) {
      if (shape_env.simplify(tensor.shape[axis]) == 1) continue;
      const Expr actual = Expr::stride(p, axis);
      Expr& stride = buffer.strides[axis];
      if (vectors && axis == dense_axis) {
        stride = 1;
      } else if (kind != MemoryClass::contiguous) {
        const int quantum = vectors ? kVectorBytes * 8 / dtype_bits(tensor.type) : 1;
        stride = quantum * floor_div(actual, quantum);
      }
      needs.push_back(equal(actual, stride));
    }
  }
  result.condition = balanced(Fn::bit_and, needs, 1);
  return result;
}

// What the example shows of one tensor: the axis along which it is dense, the axes that continue that one with no gap,
// and whether its vectors are aligned. Only the strides that are left are the kernel's to read.
Buffer fit_buffer(const PlanParameter& tensor, int p, bool wants_vectors, const ShapeEnv& shape_env,
                  std::vector<Expr>& needs) {
  const auto value = [&](const Expr& expr) { return shape_env.example(expr).value().integer; };
  const Shape shape = simplified(tensor.shape, shape_env);
  Buffer buffer{Expr::address(p), dense_strides(shape), static_cast<int>(byte_count(tensor.type))};
  std::vector<int> free;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) free.push_back(axis);
  }
  const std::size_t count = free.size();
  for (Expr packed = 1;;) {
    const auto continues = [&](int axis) { return value(Expr::stride(p, axis)) == value(packed); };
    auto next = std::ranges::find_if(free, [&](int axis) { return continues(axis) && value(shape[axis]) != 1; });
    if (next == free.end()) next = std::ranges::find_if(free, continues);
    if (next == free.end()) break;
    if (free.size() == count && next != free.begin()) buffer.dense_axis = *next;
    needs.push_back(equal(Expr::stride(p, *next), buffer.strides[*next] = packed));
    packed = packed * shape[*next];
    free.erase(next);
  }
  const int quantum = kVectorBytes * 8 / dtype_bits(tensor.type);
  const bool vectors = wants_vectors && free.size() < count && value(buffer.address) % kVectorBytes == 0 &&
                       std::ranges::all_of(free, [&](int axis) { return value(Expr::stride(p, axis)) % quantum == 0; });
  if (vectors) buffer.alignment = kVectorBytes;
  needs.push_back(equal(apply(Fn::bit_and, {buffer.address, buffer.alignment - 1}), 0));
  for (int axis : free) {
    const Expr actual = Expr::stride(p, axis);
    Expr& stride = buffer.strides[axis] = vectors ? quantum * floor_div(actual, quantum) : actual;
    // Rows that are evenly spaced over several axes need no division to tell those apart.
    if (std::ranges::count(free, axis + 1) > 0 && value(actual) == value(buffer.strides[axis + 1] * shape[axis + 1]))
      stride = buffer.strides[axis + 1] * shape[axis + 1];
    needs.push_back(equal(actual, stride));
  }
  return buffer;
}

// Nothing unless there is an example of every size, stride and address.
std::optional<Candidate> fitted_candidate(const Graph& graph, const ShapeEnv& shape_env) {
  const double largest = largest_count(graph, shape_env);
  const std::set<int> multiplied = tiled_tensors(graph, shape_env);
  Candidate result{{.kind = MemoryClass::rows}};
  std::vector<Expr> needs;
  for (int p = 0; p < std::ssize(graph.parameters); ++p) {
    const PlanParameter& tensor = graph.parameters[p];
    Buffer& buffer = result.memory.buffers.emplace_back();
    if (!tensor.is_tensor()) continue;
    const auto has_example = [&](const Expr& expr) { return shape_env.example(expr).has_value(); };
    if (!has_example(Expr::address(p)) || !std::ranges::all_of(tensor.shape, has_example)) return std::nullopt;
    const bool wanted = multiplied.contains(p) || wants_vectors(tensor, largest, shape_env);
    buffer = fit_buffer(tensor, p, wanted, shape_env, needs);
    if (wanted && buffer.alignment < kVectorBytes) result.memory.kind = MemoryClass::strided;
  }
  result.condition = balanced(Fn::bit_and, needs, 1);
  return result;
}

}  // namespace

Memory classify_memory(const Graph& graph, Guards& guards, bool dense_only) {
  for (MemoryClass kind : {MemoryClass::contiguous, MemoryClass::rows, MemoryClass::strided}) {
    if (kind == MemoryClass::strided && !dense_only) {
      const std::optional<Candidate> fitted = fitted_candidate(graph, guards.shape_env());
      if (fitted && guards.choose(fitted->condition)) return fitted->memory;
    }
    const std::set<int> transposed = kind == MemoryClass::rows ? choose_transposed(graph, guards) : std::set<int>();
    Candidate next = candidate(kind, graph, guards.shape_env(), transposed);
    if (dense_only ? guards.expect(next.condition) : guards.choose(next.condition)) return next.memory;
  }
  return candidate(MemoryClass::unaligned, graph, guards.shape_env()).memory;
}

Memory with_known_sizes(Memory memory, const ShapeEnv& shape_env) {
  for (Buffer& buffer : memory.buffers) buffer.strides = simplified(buffer.strides, shape_env);
  return memory;
}

Memory settle_offsets(Memory memory, const Graph& graph, const std::set<Shape>& shapes, Guards& guards,
                      bool dense_only) {
  const ShapeEnv& shape_env = guards.shape_env();
  memory = with_known_sizes(std::move(memory), shape_env);
  std::set<Expr> reaches;
  for (const Shape& shape : shapes) reaches.insert(product(shape));
  for (std::size_t p = 0; p < graph.parameters.size(); ++p) {
    Expr reach = 0;
    for (std::size_t axis = 0; axis < graph.parameters[p].shape.size(); ++axis) {
      const Expr& stride = memory.buffers[p].strides[axis];
      reach = reach + (graph.parameters[p].shape[axis] - 1) * apply(Fn::abs, std::vector{stride});
    }
    if (memory.kind != MemoryClass::contiguous) reaches.insert(shape_env.simplify(reach));
  }
  const Expr narrow = less(balanced(Fn::maximum, std::vector(reaches.begin(), reaches.end()), 0), kNarrowLimit);
  memory.wide_offsets =
      memory.kind == MemoryClass::unaligned || !(dense_only ? guards.expect(narrow) : guards.choose(narrow));
  return memory;
}

std::vector<Expr> dense_strides(const Shape& shape) {
  std::vector<Expr> strides(shape.size(), 1);
  for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  }
  return strides;
}

std::string describe(const Memory& memory) {
  constexpr std::string_view kNames[] = {"contiguous, aligned tensors", "tensors with dense, aligned rows",
                                         "tensors with any strides", "tensors at any address"};
  return fmt::format("{}; {}-bit offsets", kNames[static_cast<int>(memory.kind)], memory.wide_offsets ? 64 : 32);
}

}  // namespace frit
