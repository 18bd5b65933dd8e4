#include "api/prepared.h"

#include <algorithm>

#include "api/signature.h"
#include "api/tuning_records.h"
#include "ir/evaluate.h"
#include "runtime/jit.h"
#include "runtime/overlap.h"
#include "support/error.h"

namespace frit {
namespace {

// An earlier driver cannot capture a dependent launch in a graph.
constexpr int kFirstDriverForDependentLaunch = 12030;

Plan for_gpu(Plan plan, const Gpu& gpu) {
  const bool may_overlap = gpu.driver().version >= kFirstDriverForDependentLaunch &&
                           enabled_target(gpu.arch()).has(Feature::dependent_launch);
  return may_overlap ? std::move(plan) : without_dependent_launch(std::move(plan));
}

}  // namespace

Plan without_dependent_launch(Plan plan) {
  for (Variant& variant : plan.variants) {
    for (KernelLaunch& kernel : variant.kernels) kernel.dependent_launch = false;
  }
  return plan;
}

void check_constant_inputs(const ParsedProgram& program, std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (std::ranges::count(free_names(program), name) == 0)
      fail("'{}' is listed as a constant input, but the program has no such input", name);
  }
}

Elaboration elaborate(const ParsedProgram& program, std::span<const ArgumentSpec> signature) {
  Elaboration elaboration;
  elaboration.graph = elaborate(program, signature, elaboration.shape_env, nullptr, &elaboration.warnings);
  return elaboration;
}

Target enabled_target(std::string_view arch) { return without(parse_target(arch), environment().disabled); }

void set_chip(ShapeEnv& shape_env, int multiprocessors, int cluster_limit) {
  shape_env.set_example(Expr::multiprocessors(), Number::of_integer(multiprocessors));
  shape_env.set_example(Expr::cluster_limit(), Number::of_integer(cluster_limit));
}

int cluster_limit(Gpu& gpu) { return enabled_target(gpu.arch()).has(Feature::clusters) ? gpu.cluster_limit() : 1; }

Plan interface_of(const Elaboration& elaboration) {
  return {.parameters = elaboration.graph.parameters,
          .requirements = elaboration.shape_env.requirements(),
          .variants = {Variant{}}};
}

Prepared::Prepared(Elaboration elaboration) : flat_(interface_of(elaboration)), graph_(std::move(elaboration.graph)) {}

Prepared::Prepared(Plan plan, Gpu& gpu, Executable::CodeSource source)
    : flat_(for_gpu(std::move(plan), gpu), gpu.multiprocessors(), cluster_limit(gpu)),
      gpu_(&gpu),
      executable_(std::in_place, flat_.plan(), gpu, std::move(source)) {}

std::vector<Output> Prepared::outputs(const Call& call) const {
  std::vector<Output> found;
  for (int i = input_count(); i < std::ssize(parameters()); ++i) {
    found.push_back({parameters()[i].name, parameters()[i].type, call.shape_of(i)});
  }
  return found;
}

void Prepared::load_all() const {
  if (executable_) executable_->load_all();
}

void Prepared::run(Call& call, const LaunchOptions& options, Executable::MissingWorkspace policy,
                   LaunchReport* report) const {
  if (executable_) return executable_->launch(call, options, policy, report);
  check_memory(parameters(), call.bindings());
  evaluate(*graph_, call.bindings());
  if (report != nullptr) report->device = "ref";
}

std::unique_ptr<Prepared> prepare_for_jit(const Source& source, std::span<const ArgumentSpec> signature,
                                          const Elaboration& elaboration, Gpu& gpu, Variants variants,
                                          const std::string& bundle_notes) {
  const Options& options = source.options;
  const std::string missing =
      fmt::format("no {}kernel for the signature {} on {}{}{}{}", options.bundles.empty() ? "" : "bundled ",
                  to_string(signature), gpu.arch(), options.fast ? ", with fast" : "",
                  options.batch_invariant ? ", with batch_invariant" : "", bundle_notes);
  const auto forbid = [missing] { fail_system("FRIT_NO_JIT forbids compiling, and there is {}", missing); };

  const Nvrtc* nvrtc = nullptr;
  try {
    nvrtc = &nvrtc_for(gpu);
  } catch (const Error& error) {
    if (environment().no_jit) forbid();
    if (options.bundles.empty()) throw;
    fail_system("there is {}\nIt cannot be compiled: {}", missing, error.what());
  }
  Target target = enabled_target(jit_arch(gpu, *nvrtc));
  if (target.capability != gpu.capability()) target = portable(target);
  ShapeEnv shape_env = elaboration.shape_env;
  set_chip(shape_env, gpu.multiprocessors(), cluster_limit(gpu));
  const CompilerOptions compiler = source.compiler_options();
  PipelineHooks hooks = source.hooks;
  if (!hooks.pick_config) {
    hooks.pick_config = recorded_configs(records_for(tuning_key(*source.parsed, signature, compiler), gpu),
                                         elaboration.graph.parameters);
  }
  const auto compile = [nvrtc, forbid](const Plan& plan, int variant) {
    auto code = compile_cached(plan.variants[variant], plan.arch, *nvrtc, !environment().no_jit);
    if (!code) forbid();
    return code;
  };
  auto prepared = std::make_unique<Prepared>(
      build_plan(elaboration.graph, shape_env, target, compiler, variants, hooks), gpu, compile);
  prepared->compile = compile;
  return prepared;
}

}  // namespace frit
