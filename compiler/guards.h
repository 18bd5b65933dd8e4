#pragma once

#include <optional>
#include <vector>

#include "ir/shape_env.h"

// A plan has one variant for each class of arguments, and a variant's guards say which class that is. The compiler
// learns about sizes only by asking questions here, and each answer becomes a guard.
//
// A call with real arguments answers every question. Ahead of time a question may have no answer, and is then a fork:
// the compiler runs once for each path through the forks. So the variants that are built are exactly those that calls
// can reach, and no list of them is kept by hand.
namespace frit {

// The answers given at a variant's first forks. Later forks are answered with true.
using ForkPath = std::vector<bool>;

// Questions whose answers leave every size in the form that it has, so a graph built before them stays valid.
class Guards {
 public:
  // Without `forks_for_speed`, prefer() never forks. That keeps the variants few where there are many unknown sizes.
  explicit Guards(ShapeEnv shape_env, ForkPath path = {}, bool forks_for_speed = true)
      : shape_env_(std::move(shape_env)), path_(std::move(path)), forks_for_speed_(forks_for_speed) {}

  bool choose(const Expr& condition);
  // For a question that only affects speed: the code for false must be right either way.
  bool prefer(const Expr& condition);
  // Where there is no answer this gives true, and no variant is made for the other case.
  bool expect(const Expr& condition);
  // Adds a guard that the arguments at hand are known to meet, and that no later question depends on.
  void add(const Expr& condition) { conditions_.push_back(condition); }

  const ShapeEnv& shape_env() const { return shape_env_; }
  const std::vector<Expr>& conditions() const { return conditions_; }
  // The path of the next variant; nothing if this was the last.
  std::optional<ForkPath> next_path() const;

 private:
  friend class Specialiser;

  bool record(const Expr& condition, bool answer);

  ShapeEnv shape_env_;
  std::vector<Expr> conditions_;
  ForkPath path_;
  std::size_t forks_ = 0;
  bool forks_for_speed_;
};

// Questions whose answers change the form of a size, such as `n` to `8 * (n // 8)` or to `4096`. A graph shows the
// new forms once it has been simplified again.
class Specialiser {
 public:
  explicit Specialiser(Guards& guards) : guards_(guards) {}

  // Each gives true if the extent now has the property.
  bool to_multiple(const Expr& extent, std::int64_t n);
  bool to_value(const Expr& extent, std::int64_t value);
  bool to_example(const Expr& extent);

  bool changed() const { return changed_; }
  Guards& guards() { return guards_; }

 private:
  Guards& guards_;
  bool changed_ = false;
};

}  // namespace frit
