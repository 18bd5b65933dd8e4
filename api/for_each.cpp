#include "api/for_each.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <optional>

#include "api/signature.h"
#include "runtime/host_mapping.h"
#include "runtime/overlap.h"
#include "support/error.h"

namespace frit {
namespace {

// One tensor of one call.
struct Use {
  ByteSpan span;
  std::size_t call;
  const PlanParameter* parameter;
  const Binding* tensor;
};

void check_pair(const Use& written, const Use& other) {
  if (written.call == other.call || overlap(*written.tensor, *other.tensor) == Overlap::no) return;
  fail("'{}' is written for item {}, but shares memory with '{}' of item {}; the items run at the same time",
       written.parameter->name, written.call, other.parameter->name, other.call);
}

// A sweep through memory, which keeps the tensors that have begun and not ended.
void check_independent(std::span<const PlannedCall> calls) {
  std::vector<Use> uses;
  for (std::size_t call = 0; call < calls.size(); ++call) {
    for (std::size_t i = 0; i < calls[call].bindings.size(); ++i) {
      const Binding& tensor = calls[call].bindings[i];
      const ByteSpan span = tensor.is_tensor ? byte_span(tensor) : ByteSpan{};
      if (span.begin != span.end) uses.push_back({span, call, &calls[call].prepared->parameters()[i], &tensor});
    }
  }
  std::ranges::stable_sort(uses, {}, [](const Use& use) { return use.span.begin; });
  std::vector<const Use*> written, read;
  for (const Use& use : uses) {
    const auto has_ended = [&](const Use* earlier) { return earlier->span.end <= use.span.begin; };
    std::erase_if(written, has_ended);
    for (const Use* earlier : written) check_pair(*earlier, use);
    if (use.parameter->is_written()) {
      std::erase_if(read, has_ended);
      for (const Use* earlier : read) check_pair(use, *earlier);
    }
    (use.parameter->is_written() ? written : read).push_back(&use);
  }
}

int run_alone(const PlannedCall& planned, const LaunchOptions& options) {
  Call call(planned.prepared->flat(), planned.bindings);
  if (!call.inputs_fit() || !call.outputs_fit() || !call.select()) fail_internal("a call does not fit its plan");
  LaunchReport report;
  planned.prepared->run(call, options, Executable::MissingWorkspace::refuse, &report);
  return report.kernels;
}

// A bundle has only the code for single calls, and a tensor map serves one call.
bool runs_alone(const PlannedCall& call) { return !call.prepared->compile || call.kind.code().has_warpgroups(); }

std::size_t padded_workspace(const PlannedCall& call) {
  return llvm::alignTo(call.workspace_bytes, kWorkspaceAlignment);
}

}  // namespace

std::vector<std::vector<NamedArgument>> calls_of(std::span<const NamedList> lists,
                                                 std::span<const NamedArgument> shared) {
  if (lists.empty()) fail("for_each needs at least one list");
  std::vector calls(lists[0].items.size(), std::vector(shared.begin(), shared.end()));
  for (const auto& [name, items] : lists) {
    if (items.size() != calls.size()) {
      fail("the lists must be equally long, but '{}' has {} items and '{}' has {}", lists[0].name, calls.size(), name,
           items.size());
    }
    for (std::size_t i = 0; i < calls.size(); ++i) calls[i].push_back({name, items[i]});
  }
  return calls;
}

Error about_item(const Error& error, std::size_t item) {
  const std::string message = fmt::format("{}{}(for item {})", error.what(), error.line() > 0 ? "\n" : " ", item);
  return {error.kind(), message, error.line(), error.column()};
}

PlannedCall planned_call(const Prepared& prepared, const Call& call, std::span<const NamedArgument> arguments,
                         std::size_t shared_count) {
  const std::span<const PlanParameter> parameters = prepared.parameters();
  check_memory(parameters, call.bindings());
  check_grids(prepared.flat().plan(), call);
  std::vector<bool> varies(parameters.size());
  for (int i = 0; i < std::ssize(parameters); ++i) {
    varies[i] = place_of(arguments, parameters, i) >= static_cast<int>(shared_count);
    if (!varies[i] && parameters[i].is_written()) fail("'{}' is written, so it must be a list", parameters[i].name);
  }
  return {&prepared,
          {call.bindings().begin(), call.bindings().end()},
          {&prepared.flat(), call.variant(), std::move(varies)},
          call.workspace_bytes()};
}

const Batch& Batches::batch_for(const std::vector<Batch::Class>& classes, Gpu& gpu,
                                const Executable::CodeSource& compile) {
  const std::lock_guard lock(mutex_);
  for (const Batch& batch : batches_) {
    if (std::ranges::all_of(classes, [&](const Batch::Class& kind) { return batch.serves(kind); })) return batch;
  }
  return batches_.emplace_back(classes, gpu, compile);
}

int Batches::run(std::span<const PlannedCall> calls, Gpu* gpu, void* stream,
                 llvm::function_ref<void*(std::size_t bytes)> allocate) {
  check_independent(calls);
  int made = 0;
  if (gpu == nullptr) {
    for (const PlannedCall& call : calls) run_alone(call, {});
    return made;
  }

  std::vector<Batch::Class> classes;
  const Executable::CodeSource* compile = nullptr;
  std::size_t bytes = 0;
  for (const PlannedCall& call : calls) {
    bytes += padded_workspace(call);
    if (runs_alone(call) || std::ranges::find(classes, call.kind) != classes.end()) continue;
    classes.push_back(call.kind);
    compile = &call.prepared->compile;
  }
  const Batch* batch = compile == nullptr ? nullptr : &batch_for(classes, *gpu, *compile);

  const Driver& driver = gpu->driver();
  void* workspace = bytes != 0 && allocate ? allocate(bytes) : nullptr;
  const bool uses_pool = bytes != 0 && !allocate;
  const ContextScope scope(*gpu);
  if (uses_pool) driver.check(driver.allocate_async(&workspace, bytes, stream), "allocating a workspace");
  const auto releaser = llvm::make_scope_exit([&] {
    if (uses_pool) driver.free_async(workspace, stream);
  });

  std::optional<HostMapping> mapping;
  if (driver.maps_host_memory) mapping.emplace(driver).add(workspace, bytes, /*writable=*/true);
  std::vector<std::vector<Batch::Member>> members(classes.size());
  std::size_t offset = 0;
  for (const PlannedCall& call : calls) {
    void* own = static_cast<char*>(workspace) + offset;
    offset += padded_workspace(call);
    if (runs_alone(call)) {
      made += run_alone(call, {stream, own, padded_workspace(call)});
      continue;
    }
    if (mapping) mapping->add(call.prepared->parameters(), call.bindings);
    members[std::ranges::find(classes, call.kind) - classes.begin()].push_back({call.bindings, own});
  }
  for (std::size_t i = 0; i < classes.size(); ++i) made += batch->launch(classes[i], members[i], stream);
  return made;
}

}  // namespace frit
