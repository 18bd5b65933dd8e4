#pragma once

#include <functional>
#include <string>

#include "compiler/heuristics/heuristics.h"
#include "compiler/options.h"
#include "compiler/target.h"
#include "ir/graph.h"
#include "ir/shape_env.h"
#include "plan/plan.h"

namespace frit {
namespace kir {
struct Kernel;
}  // namespace kir

enum class Variants {
  all,    // every one that the examples in `shape_env` leave open: just one, if every size, stride and address has one
  dense,  // those for contiguous, aligned tensors under 2^31 elements
  first,  // the likeliest of those
};

// Ways for tools to look into the pipeline, and to steer it.
struct PipelineHooks {
  ConfigPicker pick_config;
  // Gets the state after the stage that `dump_after` names, "fused", "schedule" or "kernel", for each variant.
  std::string dump_after;
  std::function<void(const std::string& text)> dump;
  // Gets each kernel while its indices are still symbolic, as the cost model needs them, with the graph of its tensors.
  std::function<void(const kir::Kernel& kernel, const Graph& graph)> inspect;
};

// The whole compiler: from an elaborated graph to CUDA source and the launches that run it.
Plan build_plan(const Graph& graph, const ShapeEnv& shape_env, const Target& target, const CompilerOptions& options,
                Variants variants, const PipelineHooks& hooks = {});

}  // namespace frit
