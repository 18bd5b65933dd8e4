#include "compiler/heuristics/cost.h"

#include <algorithm>
#include <cmath>

#include "compiler/schedule/layout.h"

namespace frit {
namespace {

// The same as in bench/h100.py, which says where each comes from.
constexpr double kCyclesPerMicrosecond = 1755;
constexpr double kIssuesPerCycle = 4;
constexpr double kBytesPerCycle = 64;  // of one multiprocessor
constexpr double kMmaFlopPerMicrosecond = 0.63 * 989e6 / 132;
constexpr double kUsableL2Bytes = 25e6;
constexpr double kFullRateBytesInFlight = 32 * 1024;
constexpr double kBlocksPerMicrosecond = 1600;  // that an H100 can start, as measured
constexpr int kRegisters = 65536;
constexpr int kMaxThreads = 2048;
constexpr int kMaxBlocks = 32;

double total(const std::map<int, BlockWork::Bytes>& bytes, double BlockWork::Bytes::*field) {
  double sum = 0;
  for (const auto& [parameter, each] : bytes) sum += each.*field;
  return sum;
}

}  // namespace

KernelCost estimate_cost(const kir::Kernel& kernel, const Graph& graph, const Target& target,
                         const LaunchValues& values, int samples, int registers) {
  using Bytes = BlockWork::Bytes;
  const auto value = [&](const Expr& expr) { return substitute(expr, values).as_int().value_or(0); };
  const std::int64_t blocks = value(kernel.blocks);
  samples = static_cast<int>(std::clamp<std::int64_t>(blocks, 0, samples));
  const double chips = target.multiprocessors;
  KernelCost cost;
  std::map<int, double> moved_in, moved_out;
  double resident = 1;
  bool multiplies = false;
  for (int sample = 0; sample < samples; ++sample) {
    const BlockWork work = count_block_work(kernel, blocks / samples * sample + blocks / samples / 2, values);
    multiplies |= work.multiplies;
    const double share = static_cast<double>(blocks) / samples;
    const int held = (std::max(registers > 0 ? registers : work.registers, 1) + 7) / 8 * 8 * kernel.threads;
    const std::int64_t shared = work.shared_bytes + value(kernel.dynamic_shared_bytes) + 1;
    resident =
        chips *
        static_cast<double>(std::clamp<std::int64_t>(
            std::min<std::int64_t>({kRegisters / held, kMaxThreads / kernel.threads, target.shared_bytes / shared}), 1,
            kMaxBlocks));
    // Such a kernel has few blocks however large its tensors are.
    if (kernel.min_blocks > 0) resident = std::min(resident, chips * kernel.min_blocks);
    const double loaded = total(work.loaded, &Bytes::fresh), stored = total(work.stored, &Bytes::fresh);
    const bool stays_cached = (loaded + stored) * std::min(resident, static_cast<double>(blocks)) <= kUsableL2Bytes;
    for (const auto& [parameter, bytes] : work.loaded) {
      moved_in[parameter] += share * (multiplies ? bytes.touched : bytes.fresh + (stays_cached ? 0 : bytes.again));
      cost.loaded[parameter] += share * bytes.wanted;
    }
    for (const auto& [parameter, bytes] : work.stored) {
      moved_out[parameter] += share * (multiplies ? bytes.touched : bytes.fresh);
      cost.stored[parameter] += share * bytes.wanted;
    }

    // Nothing waits for a store, so stores count only as far as there are loads for them to follow.
    const double waits = work.multiplies ? 0 : work.round_trips * (1 + std::min(1.0, stored / std::max(loaded, 1.0)));
    const double cycles = std::max(work.instructions / kIssuesPerCycle, work.shared_passes);
    const double touched = total(work.loaded, &Bytes::touched) + total(work.stored, &Bytes::touched);
    cost.bounds[KernelCost::latency] +=
        share * waits * kFullRateBytesInFlight * chips / kBytesPerMicrosecond / resident;
    cost.bounds[KernelCost::one_multiprocessor] += share * touched / kBytesPerCycle / kCyclesPerMicrosecond / chips;
    cost.bounds[KernelCost::issue] += share * cycles / kCyclesPerMicrosecond / chips;
    cost.bounds[KernelCost::tensor_cores] += share * work.tensor_flop / kMmaFlopPerMicrosecond / chips;
  }
  for (auto [wanted, moved] : {std::pair(&cost.loaded, &moved_in), std::pair(&cost.stored, &moved_out)}) {
    for (auto& [parameter, bytes] : *wanted) {
      const PlanParameter& tensor = graph.parameters[parameter];
      const double size = static_cast<double>(value(product(tensor.shape))) * dtype_bits(tensor.type) / 8;
      bytes = std::min(bytes, size);
      // The L2 cache keeps a small tensor whole, and the tiles that a product's neighbouring blocks share.
      cost.moved_bytes +=
          size <= kUsableL2Bytes || multiplies ? std::min(moved->at(parameter), size) : moved->at(parameter);
    }
  }
  cost.bounds[KernelCost::memory] = cost.moved_bytes / kBytesPerMicrosecond;
  const double count = std::max(static_cast<double>(blocks), 1.0);
  cost.bounds[KernelCost::latency] = std::max(cost.bounds[KernelCost::latency], count / kBlocksPerMicrosecond);
  cost.in_whole_blocks = cost.bounds;
  cost.in_whole_blocks[KernelCost::latency] *= std::max(resident / count, 1.0);
  for (const auto bound : {KernelCost::one_multiprocessor, KernelCost::issue, KernelCost::tensor_cores})
    cost.in_whole_blocks[bound] *= std::ceil(count / chips) * chips / count;
  return cost;
}

}  // namespace frit
