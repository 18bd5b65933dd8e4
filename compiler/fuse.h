#pragma once

#include <optional>
#include <vector>

#include "compiler/schedule.h"

namespace frit {

struct FusedKernel {
  std::vector<Section> sections;  // with one number of threads
  std::string reason;             // why it is not part of the kernel before
};

struct FusedProgram {
  Graph graph;  // with a parameter for each temporary
  std::vector<FusedKernel> kernels;
};

// Simplifies the graph and divides it into as few kernels as it allows, each with its schedule. `aliases` lists, for
// an output, the inputs that are the same memory.
FusedProgram fuse(const Graph& graph, const Overwrites& aliases, const Target& target, const CompilerOptions& options,
                  const Memory& memory, ShapeEnv& shape_env);

}  // namespace frit
