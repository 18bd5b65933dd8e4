#include "runtime/overlap.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "support/error.h"

namespace frit {
namespace {

// Distances are in half bytes, the width of the narrowest element. TensorView keeps them far from overflow.
std::int64_t width_of(const Binding& tensor) { return dtype_bits(tensor.type) / 4; }

// The lowest element's place and one past the highest's end, from `data`. Both are 0 for an empty tensor.
std::pair<std::int64_t, std::int64_t> reach(const Binding& tensor) {
  std::int64_t low = 0;
  std::int64_t high = 1;
  if (std::find(tensor.shape.begin(), tensor.shape.end(), 0) != tensor.shape.end()) return {};
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const std::int64_t distance = (tensor.shape[axis] - 1) * tensor.strides[axis];
    (distance < 0 ? low : high) += distance;
  }
  const std::int64_t width = width_of(tensor);
  return {low * width, high * width};
}

constexpr std::int64_t kUnitStride[] = {1};

// step * x, for any x from 0 to most.
struct Term {
  std::int64_t step;
  std::int64_t most;
};
using Terms = llvm::SmallVector<Term, 16>;

void add_axes(Terms& terms, const Binding& tensor, std::int64_t scale) {
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1) terms.push_back({std::abs(tensor.strides[axis]) * scale, tensor.shape[axis] - 1});
  }
}

void sort_by_step(Terms& terms) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.step < b.step; });
}

// Whether the terms can add up to a target: a bounded linear Diophantine equation, searched from the largest step down.
class SumSearch {
 public:
  explicit SumSearch(Terms terms) {
    sort_by_step(terms);
    for (const Term& term : terms) {
      if (term.step == 0 || term.most == 0) continue;
      // A step that carries on where a smaller one leaves off only lengthens it.
      const auto carried = std::find_if(terms_.begin(), terms_.end(), [&](const Term& smaller) {
        return term.step % smaller.step == 0 && term.step / smaller.step <= smaller.most + 1;
      });
      if (carried == terms_.end()) {
        terms_.push_back(term);
      } else {
        carried->most += term.step / carried->step * term.most;
      }
    }
    for (const Term& term : terms_) {
      totals_.push_back(totals_.back() + term.step * term.most);
      divisors_.push_back(std::gcd(divisors_.back(), term.step));
    }
  }

  Overlap reaches(std::int64_t target) {
    if (search(terms_.size(), target)) return Overlap::yes;
    return budget_ < 0 ? Overlap::undecided : Overlap::no;
  }

 private:
  bool search(std::size_t count, std::int64_t target) {
    if (target == 0) return true;
    if (target < 0 || target > totals_[count] || target % divisors_[count] != 0) return false;
    const auto [step, most] = terms_[count - 1];
    for (std::int64_t x = std::min(most, target / step); x >= 0 && target - x * step <= totals_[count - 1]; --x) {
      if (--budget_ < 0) return false;
      if (search(count - 1, target - x * step)) return true;
    }
    return false;
  }

  Terms terms_;
  // Of the first n terms: their largest sum, and what divides every sum.
  llvm::SmallVector<std::int64_t, 17> totals_ = {0};
  llvm::SmallVector<std::int64_t, 17> divisors_ = {0};
  std::int64_t budget_ = 1 << 22;
};

bool intersect(const ByteSpan& a, const ByteSpan& b) { return std::max(a.begin, b.begin) < std::min(a.end, b.end); }

// The span of a row-major tensor, which most are. It spares a launch the general case.
inline std::optional<ByteSpan> contiguous_span(const Binding& tensor) {
  std::int64_t count = 1;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0; count *= tensor.shape[axis]) {
    if (tensor.strides[axis] != count) return std::nullopt;
  }
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  return ByteSpan{base, base + byte_count(tensor.type, count)};
}

bool is_same_view(const Binding& a, const Binding& b) {
  if (a.data != b.data || width_of(a) != width_of(b) || a.shape.size() != b.shape.size()) return false;
  for (int axis = 0; axis < std::ssize(a.shape); ++axis) {
    if (a.shape[axis] != b.shape[axis] || (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis])) return false;
  }
  return true;
}

// Whether the tensors are contiguous and present, and those that are written are writable and far from the others.
bool is_plainly_safe(std::span<const PlanParameter> parameters, std::span<const Binding> bindings, ByteSpan workspace) {
  constexpr std::size_t kMost = 32;
  struct {
    std::uintptr_t begin, end;
  } spans[kMost];
  if (bindings.size() > kMost) return false;
  std::uint32_t written = 0;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Binding& tensor = bindings[i];
    spans[i] = {};
    if (!tensor.is_tensor) continue;
    const std::optional<ByteSpan> span = contiguous_span(tensor);
    if (!span || tensor.data == nullptr || intersect(*span, workspace)) return false;
    spans[i] = {span->begin, span->end};
    if (!parameters[i].is_written()) continue;
    if (!tensor.is_writable) return false;
    written |= 1U << i;
  }
  for (; written != 0; written &= written - 1) {
    const auto& own = spans[std::countr_zero(written)];
    for (const auto& other : std::span(spans, bindings.size())) {
      if (own.begin < other.end && other.begin < own.end && &other != &own) return false;
    }
  }
  return true;
}

std::string_view verb(Overlap found) { return found == Overlap::yes ? "overlaps" : "has strides that may overlap"; }

[[gnu::noinline]] void check_each_pair(std::span<const PlanParameter> parameters, std::span<const Binding> bindings,
                                       const void* workspace, std::int64_t workspace_bytes) {
  const Binding scratch{
      .type = u8, .data = const_cast<void*>(workspace), .shape = {&workspace_bytes, 1}, .strides = kUnitStride};
  llvm::SmallVector<ByteSpan, 32> spans;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Binding& tensor = bindings[i];
    const PlanParameter& own = parameters[i];
    const std::optional<ByteSpan> contiguous = tensor.is_tensor ? contiguous_span(tensor) : ByteSpan{};
    spans.push_back(contiguous ? *contiguous : byte_span(tensor));
    if (own.is_written() && !tensor.is_writable) fail("'{}' is written, but was given as a pointer to const", own.name);
    if (spans[i].begin == spans[i].end) continue;
    if (tensor.data == nullptr) fail("'{}' is a null pointer, and is not empty", own.name);
    if (const Overlap found = own.is_written() && !contiguous ? self_overlap(tensor) : Overlap::no;
        found != Overlap::no) {
      fail("'{}' is written, but {} itself; each element needs memory of its own", own.name, verb(found));
    }
    if (workspace != nullptr && overlap(tensor, scratch) != Overlap::no) fail("'{}' overlaps the workspace", own.name);
    for (std::size_t j = 0; j < i; ++j) {
      const PlanParameter& other = parameters[j];
      if (!intersect(spans[i], spans[j]) || (!own.is_written() && !other.is_written())) continue;
      if (own.is_written() != other.is_written() && is_same_view(tensor, bindings[j])) continue;
      if (const Overlap found = overlap(tensor, bindings[j]); found != Overlap::no) {
        fail(
            "'{}' is written, but {} '{}'; it may be exactly an input (the same address, element width, shape and "
            "strides), or else must share no memory with another argument",
            (own.is_written() ? own : other).name, verb(found), (own.is_written() ? other : own).name);
      }
    }
  }
}

}  // namespace

ByteSpan byte_span(const Binding& tensor) {
  const auto [low, high] = reach(tensor);
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  return {base + (low >> 1), base + ((high + 1) >> 1)};
}

// Counting up from a's lowest place and down from b's highest, the two meet if the steps add up to the gap.
Overlap overlap(const Binding& a, const Binding& b) {
  if (!intersect(byte_span(a), byte_span(b))) return Overlap::no;
  Terms terms = {{1, width_of(a) - 1}, {1, width_of(b) - 1}};
  add_axes(terms, a, width_of(a));
  add_axes(terms, b, width_of(b));
  const auto apart =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) - reinterpret_cast<std::uintptr_t>(a.data));
  return SumSearch(std::move(terms)).reaches(2 * apart + reach(b).second - 1 - reach(a).first);
}

// Two elements coincide if a move forward on one axis is undone by moves either way on the axes of smaller stride.
Overlap self_overlap(const Binding& tensor) {
  if (std::find(tensor.shape.begin(), tensor.shape.end(), 0) != tensor.shape.end()) return Overlap::no;
  Terms axes;
  add_axes(axes, tensor, 1);
  sort_by_step(axes);
  Terms smaller;
  std::int64_t covered = 0;
  for (const auto& [step, most] : axes) {
    if (step <= covered) {
      Terms terms = smaller;
      terms.push_back({step, most - 1});
      if (const Overlap found = SumSearch(std::move(terms)).reaches(covered - step); found != Overlap::no) return found;
    }
    smaller.push_back({step, 2 * most});
    covered += step * most;
  }
  return Overlap::no;
}

void check_memory(std::span<const PlanParameter> parameters, std::span<const Binding> bindings, const void* workspace,
                  std::int64_t workspace_bytes) {
  const auto base = reinterpret_cast<std::uintptr_t>(workspace);
  if (is_plainly_safe(parameters, bindings, {base, base + workspace_bytes})) return;
  check_each_pair(parameters, bindings, workspace, workspace_bytes);
}

}  // namespace frit
