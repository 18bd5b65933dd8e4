#include "compiler/pipeline.h"

#include <algorithm>

#include "codegen/aliasing.h"
#include "codegen/cuda/print.h"
#include "codegen/lower/lower.h"
#include "codegen/optimise/optimise.h"
#include "compiler/passes/legalise.h"
#include "compiler/passes/simplify.h"
#include "compiler/schedule/kernels.h"
#include "ir/verify.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Several unknown row lengths multiply the variants. Past this many, one schedule serves all lengths.
constexpr std::size_t kMaxTunedVariants = 200;
constexpr std::size_t kMaxVariants = 600;

// The places of the inputs that the caller calls constant. A name may have none, as where its argument is None.
std::vector<int> constant_parameters(const Graph& graph, const CompilerOptions& options) {
  std::vector<int> found;
  for (int i = 0; i < std::ssize(graph.parameters); ++i) {
    const PlanParameter& parameter = graph.parameters[i];
    if (std::ranges::count(options.constant_inputs, parameter.name) == 0) continue;
    if (parameter.role == PlanParameter::Role::updated)
      fail("'{}' is listed as a constant input, but the program updates it", parameter.name);
    if (parameter.role == PlanParameter::Role::input) found.push_back(i);
  }
  return found;
}

// Compiles for the one class of arguments that `guards` leads to.
Variant compile_variant(const Graph& graph, Guards& guards, const Target& target, const CompilerOptions& options,
                        bool dense_only, const PipelineHooks& hooks) {
  const ShapeEnv& shape_env = guards.shape_env();
  const auto dump = [&](std::string_view stage, const std::function<std::string()>& text) {
    if (hooks.dump_after == stage) hooks.dump(text());
  };

  const std::vector<int> constant = constant_parameters(graph, options);
  const Memory tensors = classify_memory(graph, guards, dense_only);
  const Overwrites aliases = find_aliases(graph, guards);
  Heuristics heuristics(target, options, tensors, guards);

  WorkGraph legal = legalise({simplify(graph, shape_env, options)}, options, guards);
  verify(legal.graph, shape_env);

  const Partition fused = partition(std::move(legal), aliases, options, guards, heuristics);
  const Graph& cut = fused.work.graph;
  verify(cut, shape_env);
  verify(fused);
  dump("fused", [&] { return to_string(fused); });

  const std::vector<ScheduleConfig> configs = heuristics.choose_configs(fused, hooks.pick_config);
  const std::vector<ScheduledKernel> scheduled =
      schedule_kernels(fused, configs, {cut, target, tensors, shape_env, fused.work.homes, options.fast});
  verify(scheduled);
  dump("schedule", [&] { return to_string(cut, scheduled); });

  const Memory memory = settle_offsets(allocate_workspace(tensors, fused.work, scheduled), cut,
                                       numbered_shapes(cut, scheduled), guards, dense_only);
  std::vector<kir::Kernel> kernels = lower(scheduled, cut, memory, target, options);
  for (kir::Kernel& kernel : kernels) {
    kir::cache_rows(kernel);
    if (hooks.inspect) hooks.inspect(kernel, cut);
    kir::name_indices(kernel);
    kir::hoist_loads(kernel);
    if (options.dependent_launch && target.has(Feature::dependent_launch))
      kir::wait_for_earlier_kernel(kernel, constant);
    kir::verify(kernel);
  }
  dump("kernel", [&] { return join(kernels, "\n", [](const kir::Kernel& kernel) { return to_string(kernel); }); });

  exclude_unsafe_aliases(graph, aliases, kernels, guards);
  Variant variant{.guards = guards.conditions(),
                  .description = describe(memory),
                  .compiler_options = {options.fast ? "--fmad=true" : "--fmad=false"},
                  .workspace_bytes = memory.workspace_bytes};
  variant.source = print_cuda(kernels, variant.compiler_options);
  for (const kir::Kernel& kernel : kernels) variant.kernels.push_back(kernel.launch());
  return variant;
}

}  // namespace

Plan build_plan(const Graph& graph, const ShapeEnv& shape_env, const Target& target, const CompilerOptions& options,
                Variants variants, const PipelineHooks& hooks) {
  Plan plan{target.name, graph.parameters, shape_env.requirements()};
  // Returns whether the limit was enough for every path through the forks.
  const auto list_variants = [&](const Target& chip, bool forks_for_speed, std::size_t limit) {
    plan.variants.clear();
    std::optional<ForkPath> path{std::in_place};
    while (path && plan.variants.size() < limit) {
      Guards guards(shape_env, *path, forks_for_speed);
      plan.variants.push_back(compile_variant(graph, guards, chip, options, variants != Variants::all, hooks));
      path = guards.next_path();
    }
    return !path;
  };
  // Tuned variants without wgmma are far better than one schedule for all sizes.
  const auto list_tuned = [&] {
    return list_variants(target, true, kMaxTunedVariants) ||
           (std::ranges::any_of(plan.variants, &Variant::has_warpgroups) &&
            list_variants(portable(target), true, kMaxTunedVariants));
  };
  if (variants == Variants::first) {
    list_variants(target, true, 1);
  } else if (!list_tuned() && !list_variants(target, false, kMaxVariants)) {
    fail("this signature needs over {} variants; give the length of each axis that a top-k runs along", kMaxVariants);
  }
  // Only the target for exactly one chip has wgmma.
  if (std::ranges::any_of(plan.variants, &Variant::has_warpgroups) && !plan.arch.ends_with('a')) plan.arch += 'a';
  return plan;
}

}  // namespace frit
