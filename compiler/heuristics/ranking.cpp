#include "compiler/heuristics/ranking.h"

#include <algorithm>
#include <cmath>

#include "codegen/lower/lower.h"
#include "codegen/optimise/optimise.h"
#include "compiler/heuristics/rules.h"

namespace frit::heuristics {
namespace {

// A flattened axis has several sizes, whose product must not overflow.
int count_factors(const Shape& shape) {
  return static_cast<int>(std::max<std::size_t>({shape.size(), leaves(product(shape)).size(), 1}));
}

// One variant serves a whole class of arguments, so the choice must not depend on which of them came first. These are
// sizes that stand for the class: large, odd, and else halved until they meet the guards, which leaves a row a little
// over half its capacity.
class TypicalSizes {
 public:
  explicit TypicalSizes(const Problem& problem)
      : problem_(problem),
        start_(1.13 * std::exp2(std::max(4, 36 / count_factors(problem.space.main_domain()->shape)))) {
    for (const Expr& condition : problem.guards.conditions()) {
      if (condition.fn() == Fn::less) meet(condition);
    }
  }

  Expr operator()(const Expr& leaf) const {
    if (leaf.is_size()) return static_cast<std::int64_t>(size(leaf)) | 1;
    if (leaf.fn() == Fn::multiprocessors) return problem_.target.multiprocessors;
    if (leaf.fn() != Fn::stride) return 0;
    return substitute(dense_strides(problem_.work.graph.parameters[leaf.parameter()].shape)[leaf.axis()],
                      std::cref(*this));
  }

 private:
  double size(const Expr& leaf) const { return sizes_.contains(leaf) ? sizes_.at(leaf) : start_; }

  void meet(const Expr& bound) {
    std::vector<Expr> sizes = leaves(bound);
    if (!std::ranges::all_of(sizes, &Expr::is_size)) return;
    const auto excess = [&] {
      return substitute(bound.operands()[0] - bound.operands()[1], std::cref(*this)).offset();
    };
    for (std::int64_t before = excess(); before >= 0 && !sizes.empty();) {
      const Expr largest = std::ranges::max(sizes, {}, [&](const Expr& leaf) { return size(leaf); });
      const double old = size(largest);
      sizes_[largest] = old / 2;
      if (const std::int64_t after = excess(); after < before) {
        before = after;
      } else {
        sizes_[largest] = old;
        std::erase(sizes, largest);
      }
    }
  }

  const Problem& problem_;
  double start_;
  std::map<Expr, double> sizes_;
};

}  // namespace

std::optional<KernelCost> cost_of(const Problem& problem, const ScheduleConfig& config, const LaunchValues& values) {
  Scheduled scheduled = apply(config, problem.space, problem.context());
  if (!scheduled) return std::nullopt;
  const std::array<ScheduledKernel, 1> alone = {{{{std::move(scheduled.schedules[0])}}}};
  const Memory memory = with_known_sizes(allocate_workspace(problem.memory, problem.work, alone), problem.shape_env());
  std::vector<kir::Kernel> kernels = lower(alone, problem.work.graph, memory, problem.target, problem.options);
  kir::cache_rows(kernels[0]);
  return estimate_cost(kernels[0], problem.work.graph, problem.target, values, 1);
}

ScheduleConfig cheapest(const Problem& problem, std::span<const ScheduleConfig> candidates) {
  ScheduleConfig best = candidates[0];
  if (candidates.size() == 1 || std::ssize(problem.space.nodes) > rules::kMaxRankedNodes) return best;
  const TypicalSizes sizes(problem);
  double least = HUGE_VAL;
  for (const ScheduleConfig& config : candidates) {
    std::optional<KernelCost> cost = cost_of(problem, config, std::cref(sizes));
    if (!cost) continue;
    cost->bounds[KernelCost::latency] *= rules::kLatencyMargin;
    const double time = std::ranges::max(cost->bounds);
    if (time * rules::kLeastGain < least) std::tie(best, least) = std::pair(config, time);
    if (least <= cost->bounds[KernelCost::memory]) break;
  }
  return best;
}

}  // namespace frit::heuristics
