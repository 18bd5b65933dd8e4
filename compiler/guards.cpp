#include "compiler/guards.h"

#include <algorithm>

namespace frit {

bool Guards::choose(const Expr& condition) {
  if (const std::optional<bool> answer = shape_env_.known(condition)) return *answer;
  if (const std::optional<Number> value = shape_env_.example(condition)) return record(condition, value->is_true());
  if (forks_ == path_.size()) path_.push_back(true);
  return record(condition, path_[forks_++]);
}

bool Guards::prefer(const Expr& condition) {
  return (forks_for_speed_ || shape_env_.known(condition) || shape_env_.example(condition)) && choose(condition);
}

bool Guards::expect(const Expr& condition) {
  return shape_env_.known(condition) || shape_env_.example(condition) ? choose(condition) : record(condition, true);
}

bool Guards::record(const Expr& condition, bool answer) {
  const Expr simple = shape_env_.simplify(condition);
  shape_env_.assume(conditions_.emplace_back(answer ? simple : negation(simple)));
  return answer;
}

std::optional<ForkPath> Guards::next_path() const {
  ForkPath path(path_.begin(), path_.begin() + static_cast<std::ptrdiff_t>(forks_));
  while (!path.empty() && !path.back()) path.pop_back();
  if (path.empty()) return std::nullopt;
  path.back() = false;
  return path;
}

bool Specialiser::to_multiple(const Expr& extent, std::int64_t n) {
  ShapeEnv& shape_env = guards_.shape_env_;
  if (exact_div(shape_env.simplify(extent), n)) return true;
  // Of a product such as tokens * width, only the width is asked about.
  std::vector<Expr> sizes = leaves(shape_env.simplify(extent));
  const auto is_leading = [&](const Expr& leaf) { return shape_env.is_leading(leaf); };
  if (!std::ranges::all_of(sizes, is_leading)) std::erase_if(sizes, is_leading);
  // An extent such as H // 2 needs more of H than that it be a multiple of n.
  for (std::int64_t divisor = 2; divisor <= 16 * n; divisor *= 2) {
    ShapeEnv trial = shape_env.forms_only();
    Expr condition = 1;
    for (const Expr& size : sizes) {
      trial.assume_multiple(size, divisor);
      condition = both(condition, equal(mod(size, divisor), 0));
    }
    if (!exact_div(trial.simplify(extent), n)) continue;
    if (!guards_.prefer(condition)) return false;
    for (const Expr& size : sizes) shape_env.assume_multiple(size, divisor);
    return changed_ = true;
  }
  return false;
}

bool Specialiser::to_value(const Expr& extent, std::int64_t value) {
  ShapeEnv& shape_env = guards_.shape_env_;
  const Expr before = shape_env.simplify(extent);
  if (!guards_.prefer(equal(before, value))) return false;
  shape_env.assume_and_solve(equal(before, value));
  changed_ |= shape_env.simplify(extent) != before;
  return true;
}

bool Specialiser::to_example(const Expr& extent) {
  ShapeEnv& shape_env = guards_.shape_env_;
  if (!shape_env.example(extent)) return false;
  for (const Expr& leaf : leaves(shape_env.simplify(extent))) {
    const Expr fixed(*shape_env.example(leaf));
    guards_.add(equal(leaf, fixed));
    shape_env.define(leaf, fixed);
    changed_ = true;
  }
  return true;
}

}  // namespace frit
