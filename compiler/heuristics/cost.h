#pragma once

#include <array>
#include <string_view>

#include "compiler/heuristics/block_work.h"
#include "compiler/target.h"
#include "ir/graph.h"

// The cost model: the bounds of the time floor (docs/performance.md), estimated from the kernel IR and so with no
// compiler's help. It ranks configs, and tells `frit explain` what limits a kernel. Its rates are an H100's.
namespace frit {

struct KernelCost {
  enum Bound : std::uint8_t { memory, latency, one_multiprocessor, issue, tensor_cores };
  static constexpr std::string_view kBoundNames[] = {"memory", "latency", "one multiprocessor", "issue",
                                                     "tensor cores"};

  // In microseconds, if the blocks filled the chip evenly.
  std::array<double, std::size(kBoundNames)> bounds{};
  // The same, given that a block cannot be divided among multiprocessors.
  std::array<double, std::size(kBoundNames)> in_whole_blocks{};
  double moved_bytes = 0;
  // Of each parameter, the bytes that threads load and store, up to its size.
  std::map<int, double> loaded, stored;
};

// It looks at `samples` blocks, spread evenly. With 0 `registers`, it guesses them.
KernelCost estimate_cost(const kir::Kernel& kernel, const Graph& graph, const Target& target,
                         const LaunchValues& values, int samples, int registers = 0);

// What a launch adds to any kernel's time, and the time to move bytes at the full rate.
inline constexpr double kLaunchMicroseconds = 2;
inline constexpr double kBytesPerMicrosecond = 3e6;

}  // namespace frit
