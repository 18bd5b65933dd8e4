#include "runtime/executable.h"

#include <llvm/ADT/ScopeExit.h>

#include <array>
#include <numeric>

#include "runtime/counters.h"
#include "runtime/host_mapping.h"
#include "runtime/launch.h"
#include "runtime/loader.h"
#include "runtime/overlap.h"
#include "runtime/tensor_maps.h"
#include "support/error.h"

namespace frit {
namespace {

void check_workspace(const LaunchOptions& options, std::int64_t needed) {
  if (options.workspace == nullptr) {
    fail("this launch needs a workspace of {} bytes; ask workspace_bytes(), and pass one in LaunchOptions", needed);
  }
  if (options.workspace_bytes < static_cast<std::uint64_t>(needed)) {
    fail("this launch needs a workspace of {} bytes, and was given {}", needed, options.workspace_bytes);
  }
  if (reinterpret_cast<std::uintptr_t>(options.workspace) % kWorkspaceAlignment != 0) {
    fail("the workspace must be aligned to {} bytes", kWorkspaceAlignment);
  }
}

}  // namespace

void check_grids(const Plan& plan, const Call& call) {
  for (int kernel = 0; kernel < std::ssize(plan.variants[call.variant()].kernels); ++kernel) {
    if (static_cast<std::uint64_t>(call.blocks(kernel)) > INT32_MAX) {
      fail("the tensors are too large: they need {} blocks, and a GPU takes {}", call.blocks(kernel), INT32_MAX);
    }
  }
}

const std::vector<void*>& Executable::kernels_of(int variant) const {
  Loaded& loaded = loaded_[variant];
  if (!loaded.is_ready.load(std::memory_order_acquire)) {
    const std::lock_guard lock(loaded.mutex);
    if (!loaded.is_ready)
      loaded.kernels = load_kernels(gpu_, *source_(plan_, variant), plan_.variants[variant].kernels);
    loaded.is_ready = true;
  }
  return loaded.kernels;
}

void Executable::load_all() const {
  for (int variant = 0; variant < std::ssize(loaded_); ++variant) {
    if (!plan_.variants[variant].kernels.empty()) kernels_of(variant);
  }
}

int Executable::queue(Call& call, void* stream, const void* workspace) const {
  const Driver& driver = gpu_.driver();
  const std::vector<KernelLaunch>& launches = plan_.variants[call.variant()].kernels;
  call.compute_arguments(workspace);
  // The driver copies as many bytes as the kernel declares, which on a little-endian host are the low ones.
  llvm::SmallVector<Bits, 128> values;
  llvm::SmallVector<void*, 128> pointers;
  std::array<EncodedTensorMap, kMaxTensorMaps> maps;
  int made = 0;
  for (int kernel = 0; kernel < std::ssize(launches); ++kernel) {
    if (call.blocks(kernel) == 0) continue;
    const KernelLaunch& launch = launches[kernel];
    values.resize_for_overwrite(launch.arguments.size());
    pointers.resize_for_overwrite(launch.arguments.size());
    call.write_arguments(kernel, values.data());
    std::iota(pointers.begin(), pointers.end(), values.data());
    if (!launch.tensor_maps.empty()) {
      encode_tensor_maps(driver, call, kernel, launch.tensor_maps, maps);
      for (std::size_t i = launch.tensor_maps.size(); i-- > 0;) pointers.insert(pointers.begin(), &maps[i]);
    }
    const int result = queue_kernel(driver, kernels_of(call.variant())[kernel], launch, call.blocks(kernel),
                                    call.shared_bytes(kernel), stream, pointers.data());
    if (result != 0) driver.fail(result, fmt::format("launching {} on {}", launch.name, gpu_.name()));
    ++made;
  }
  count_launches(made);
  return made;
}

int Executable::queue_on_simulator(Call& call, void* stream, const void* workspace, LaunchReport* report) const {
  HostMapping mapping(gpu_.driver());
  mapping.add(plan_.parameters, call.bindings());
  mapping.add(workspace, call.workspace_bytes(), /*writable=*/true);
  if (report == nullptr) return queue(call, stream, workspace);

  const std::vector<Traffic> before = mapping.traffic(plan_.parameters, call.bindings());
  const std::uint64_t multiplies_before = gpu_.driver().sim_matrix_multiplies();
  const int made = queue(call, stream, workspace);
  report->matrix_multiplies = gpu_.driver().sim_matrix_multiplies() - multiplies_before;
  report->traffic = mapping.traffic(plan_.parameters, call.bindings());
  for (std::size_t i = 0; i < before.size(); ++i) {
    report->traffic[i].loaded -= before[i].loaded;
    report->traffic[i].stored -= before[i].stored;
  }
  return made;
}

void Executable::launch(Call& call, const LaunchOptions& options, MissingWorkspace policy, LaunchReport* report) const {
  const Driver& driver = gpu_.driver();
  const std::int64_t needed = call.workspace_bytes();
  const bool allocates = needed != 0 && options.workspace == nullptr && policy == MissingWorkspace::allocate;
  if (needed != 0 && !allocates) check_workspace(options, needed);
  void* workspace = needed != 0 ? options.workspace : nullptr;
  check_memory(plan_.parameters, call.bindings(), workspace, needed);
  check_grids(plan_, call);

  const ContextScope scope(gpu_);
  if (allocates) driver.check(driver.allocate_async(&workspace, needed, options.stream), "allocating a workspace");
  const auto releaser = llvm::make_scope_exit([&] {
    if (allocates) driver.free_async(workspace, options.stream);
  });
  const int made = driver.maps_host_memory ? queue_on_simulator(call, options.stream, workspace, report)
                                           : queue(call, options.stream, workspace);
  if (report == nullptr) return;
  report->device = gpu_.name();
  report->kernels = made;
  report->variant = plan_.variants[call.variant()].description;
}

}  // namespace frit
