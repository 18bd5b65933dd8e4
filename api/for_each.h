#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "api/prepared.h"
#include "runtime/batch.h"

// Program::for_each: a call for each item of some lists, in few launches.
namespace frit {

// The arguments of each call, with the shared ones first.
std::vector<std::vector<NamedArgument>> calls_of(std::span<const NamedList> lists,
                                                 std::span<const NamedArgument> shared);

// A call that has found its plan.
struct PlannedCall {
  const Prepared* prepared;
  std::vector<Binding> bindings;
  Batch::Class kind;
  std::int64_t workspace_bytes;
};

// The first `shared_count` arguments are the same in every call. It checks the call's own memory.
PlannedCall planned_call(const Prepared& prepared, const Call& call, std::span<const NamedArgument> arguments,
                         std::size_t shared_count);

// The kernels that a program has made for lists. Any thread may use it.
class Batches {
 public:
  // Checks that the calls are independent, and queues them. Their workspace comes from `allocate`, or else from the
  // stream's pool. Returns the number of launches.
  int run(std::span<const PlannedCall> calls, Gpu* gpu, void* stream,
          llvm::function_ref<void*(std::size_t bytes)> allocate);

 private:
  const Batch& batch_for(const std::vector<Batch::Class>& classes, Gpu& gpu, const Executable::CodeSource& compile);

  std::mutex mutex_;
  std::deque<Batch> batches_;
};

}  // namespace frit
