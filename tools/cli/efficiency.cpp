#include "tools/cli/efficiency.h"

#include <fmt/core.h>

#include <algorithm>

namespace frit::cli {
namespace {

constexpr double kSlow = 2;
// Below this, launches and waits that no kernel could avoid decide the time.
constexpr double kLeastMicroseconds = 20;

double time_of(const KernelCost& cost) { return kLaunchMicroseconds + std::ranges::max(cost.in_whole_blocks); }

// The first of those that tie, within the model's error.
KernelCost::Bound bound_of(const KernelCost& cost) {
  const auto is_limit = [&](double time) { return time * 1.05 >= std::ranges::max(cost.in_whole_blocks); };
  return static_cast<KernelCost::Bound>(std::ranges::find_if(cost.in_whole_blocks, is_limit) -
                                        cost.in_whole_blocks.begin());
}

std::string_view cause_and_remedy(const KernelCost& cost) {
  const KernelCost::Bound bound = bound_of(cost);
  if (cost.in_whole_blocks[bound] > kSlow * cost.bounds[bound])
    return "has too few blocks to fill the GPU. Pass more rows in each call";
  switch (bound) {
    case KernelCost::memory:
      return "moves more than it needs: it reads a row again, uses part of each 32-byte sector, or goes through the "
             "workspace. Lay the tensors out so that the elements used together lie together, or shorten the rows";
    case KernelCost::latency:
      return "has too few loads in flight. Pad the rows to a multiple of 16 bytes, or compute fewer results at once";
    case KernelCost::one_multiprocessor:
      return "reads or writes scattered elements, or the same ones many times. Make the last axis of each tensor the "
             "one that the program runs along";
    case KernelCost::issue:
      return "is bound by its instructions. Try --fast, pad the rows to a multiple of 16 bytes, or work shared values "
             "out beforehand";
    default: return "multiplies padding. Use sizes that are multiples of its tiles";
  }
}

}  // namespace

void Efficiency::add(std::string name, KernelCost cost) { kernels_.push_back({std::move(name), std::move(cost)}); }

std::string_view Efficiency::bound(std::size_t kernel) const {
  return KernelCost::kBoundNames[bound_of(kernels_.at(kernel).cost)];
}

double Efficiency::moved_bytes() const {
  double total = 0;
  for (const Kernel& kernel : kernels_) total += kernel.cost.moved_bytes;
  return total;
}

double Efficiency::least_bytes() const {
  double total = 0;
  for (const auto side : {&KernelCost::loaded, &KernelCost::stored}) {
    std::map<std::size_t, double> most;
    for (const Kernel& kernel : kernels_) {
      for (const auto& [parameter, bytes] : kernel.cost.*side) most[parameter] = std::max(most[parameter], bytes);
    }
    for (const auto& [parameter, bytes] : most) total += parameter < parameters_ ? bytes : 0;
  }
  return total;
}

std::optional<std::string> Efficiency::warning() const {
  double time = 0, products = 0;
  for (const Kernel& kernel : kernels_) {
    time += time_of(kernel.cost);
    products += kernel.cost.bounds[KernelCost::tensor_cores];
  }
  const double ratio = time / (kLaunchMicroseconds + std::max(least_bytes() / kBytesPerMicrosecond, products));
  if (ratio <= kSlow || time < kLeastMicroseconds) return std::nullopt;
  const Kernel& longest =
      *std::ranges::max_element(kernels_, {}, [](const Kernel& each) { return time_of(each.cost); });
  const std::string cause = kLaunchMicroseconds * static_cast<double>(kernels_.size()) * 2 > time
                                ? fmt::format(
                                      "most of that is its {} launches. Each kernel says why it is apart; write the "
                                      "steps that it names as one",
                                      kernels_.size())
                                : fmt::format("{} {}", longest.name, cause_and_remedy(longest.cost));
  return fmt::format("the plan is estimated at {:.1f} times the ideal: {}", ratio, cause);
}

}  // namespace frit::cli
