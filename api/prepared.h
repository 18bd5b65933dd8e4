#pragma once

#include <llvm/ADT/SmallVector.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/inspect.h"
#include "runtime/executable.h"

namespace frit {

using Bindings = llvm::SmallVector<Binding, 24>;

// A program and its options: what does not depend on its arguments.
struct Source {
  std::shared_ptr<const ParsedProgram> parsed;
  Options options;
  PipelineHooks hooks;

  CompilerOptions compiler_options() const {
    return {options.fast, options.batch_invariant, options.dependent_launch, options.constant_inputs};
  }
};

// A plan, and the means to run it on one device.
class Prepared {
 public:
  // One that answers questions, and cannot run.
  explicit Prepared(Plan interface) : flat_(std::move(interface)) {}
  // For the reference evaluator.
  explicit Prepared(Elaboration elaboration);
  Prepared(Plan plan, Gpu& gpu, Executable::CodeSource source);
  Prepared(const Prepared&) = delete;

  std::vector<ArgumentSpec> constants;  // the compile-time arguments that a call by name must have
  Executable::CodeSource compile;       // for other source; null unless the plan was made for a GPU in this process

  const FlatPlan& flat() const { return flat_; }
  std::span<const PlanParameter> parameters() const { return flat_.plan().parameters; }
  int input_count() const { return flat_.input_count(); }
  const Gpu* gpu() const { return gpu_; }

  // The outputs of a call whose inputs fit.
  std::vector<Output> outputs(const Call& call) const;

  void load_all() const;
  void run(Call& call, const LaunchOptions& options, Executable::MissingWorkspace policy, LaunchReport* report) const;

 private:
  FlatPlan flat_;
  const Gpu* gpu_ = nullptr;
  std::optional<Graph> graph_;
  std::optional<Executable> executable_;
};

// The parameters and requirements, and one variant with no guards and no kernels.
Plan interface_of(const Elaboration& elaboration);

// The same code, with each kernel starting only when the one before it has ended.
Plan without_dependent_launch(Plan plan);

// The GPU's Expr::cluster_limit(), which is 1 if FRIT_DISABLE names clusters.
int cluster_limit(Gpu& gpu);

// Plans the program for the GPU. Its code comes from the caches or from NVRTC, when a variant is first needed.
// `bundle_notes` go into the error if no code can be had.
std::unique_ptr<Prepared> prepare_for_jit(const Source& source, std::span<const ArgumentSpec> signature,
                                          const Elaboration& elaboration, Gpu& gpu, Variants variants,
                                          const std::string& bundle_notes);

Kernel make_kernel(std::unique_ptr<Prepared> prepared);

}  // namespace frit
