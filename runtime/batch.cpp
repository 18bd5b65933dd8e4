#include "runtime/batch.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "runtime/counters.h"
#include "runtime/launch.h"
#include "runtime/loader.h"
#include "support/dtype.h"
#include "support/error.h"

namespace frit {
namespace {

// The arguments of one kernel for as many calls as it takes, gathered until it is launched.
class Table {
 public:
  Table(const KernelLaunch& launch, const BatchKernel& layout)
      : launch_(launch), layout_(layout), first_blocks_(layout.capacity, kNoBlock), values_(launch.arguments.size()) {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      columns_.emplace_back(byte_count(launch.arguments[i].type) * (layout.is_column[i] ? layout.capacity : 1));
    }
  }

  bool has_room(std::int64_t blocks) const { return calls_ < layout_.capacity && blocks_ + blocks <= INT32_MAX; }

  void add(const Call& call, int kernel) {
    call.write_arguments(kernel, values_.data());
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const std::int64_t bytes = byte_count(launch_.arguments[i].type);
      std::memcpy(columns_[i].data() + (layout_.is_column[i] ? calls_ * bytes : 0), &values_[i], bytes);
    }
    first_blocks_[calls_++] = static_cast<std::uint32_t>(blocks_);
    blocks_ += call.blocks(kernel);
    shared_bytes_ = std::max(shared_bytes_, call.shared_bytes(kernel));
  }

  void launch(const Gpu& gpu, void* kernel, void* stream) {
    std::vector<void*> pointers = {first_blocks_.data()};
    for (std::vector<char>& column : columns_) pointers.push_back(column.data());
    // Each call has a whole number of clusters, so no cluster spans two.
    const int result = queue_kernel(gpu.driver(), kernel, launch_, blocks_, shared_bytes_, stream, pointers.data());
    if (result != 0) gpu.driver().fail(result, fmt::format("launching {} on {}", layout_.name, gpu.name()));
    count_launches(1);
  }

 private:
  const KernelLaunch& launch_;
  const BatchKernel& layout_;
  std::vector<std::uint32_t> first_blocks_;
  std::vector<Bits> values_;
  std::vector<std::vector<char>> columns_;
  int calls_ = 0;
  std::int64_t blocks_ = 0;
  std::int64_t shared_bytes_ = 0;
};

}  // namespace

Batch::Batch(std::vector<Class> classes, Gpu& gpu, const Executable::CodeSource& compile) : gpu_(gpu) {
  // So that the caches know the source again, whatever the order of the calls.
  std::ranges::sort(classes, {}, [](const Class& kind) { return std::tie(kind.code().source, kind.varies); });
  BatchSource source;
  Variant all{.description = "calls over lists", .compiler_options = classes.at(0).code().compiler_options};
  for (const Class& kind : classes) {
    const Loaded& loaded = loaded_.emplace_back(Loaded{kind, source.add(kind.code(), kind.varies)});
    for (std::size_t i = 0; i < loaded.layouts.size(); ++i) {
      all.kernels.push_back(
          {.name = loaded.layouts[i].name, .max_shared_bytes = kind.code().kernels[i].max_shared_bytes});
    }
  }
  if (all.kernels.empty()) return;
  all.source = source.text();
  const Plan plan{.arch = classes[0].plan->plan().arch, .variants = {std::move(all)}};
  const std::vector<void*> kernels = load_kernels(gpu, *compile(plan, 0), plan.variants[0].kernels);
  auto next = kernels.begin();
  for (Loaded& loaded : loaded_) {
    loaded.kernels.assign(next, next + std::ssize(loaded.layouts));
    next += std::ssize(loaded.layouts);
  }
}

bool Batch::serves(const Class& kind) const { return std::ranges::find(loaded_, kind, &Loaded::kind) != loaded_.end(); }

int Batch::launch(const Class& kind, std::span<const Member> members, void* stream) const {
  const Loaded& loaded = *std::ranges::find(loaded_, kind, &Loaded::kind);
  std::vector<std::vector<Table>> tables(loaded.kernels.size());
  for (const Member& member : members) {
    Call call(*kind.plan, member.bindings);
    if (!call.inputs_fit() || !call.outputs_fit() || !call.select()) fail_internal("a call does not fit its class");
    call.compute_arguments(member.workspace);
    for (int kernel = 0; kernel < std::ssize(tables); ++kernel) {
      if (call.blocks(kernel) == 0) continue;
      if (tables[kernel].empty() || !tables[kernel].back().has_room(call.blocks(kernel))) {
        tables[kernel].emplace_back(kind.code().kernels[kernel], loaded.layouts[kernel]);
      }
      tables[kernel].back().add(call, kernel);
    }
  }
  int made = 0;
  for (std::size_t kernel = 0; kernel < tables.size(); ++kernel) {
    for (Table& table : tables[kernel]) table.launch(gpu_, loaded.kernels[kernel], stream);
    made += static_cast<int>(tables[kernel].size());
  }
  return made;
}

}  // namespace frit
