#include "codegen/lower/lower.h"

#include <algorithm>

#include "codegen/lower/chains/lower.h"
#include "codegen/lower/stages.h"
#include "support/text.h"

namespace frit {
namespace {

using namespace kir;

Footprint lower_chain(LowerContext& context, const Schedule& schedule, const Expr& number) {
  context.need_dynamic_shared(schedule.dynamic_shared_bytes);
  ChainBlock block(context, schedule, number);
  block.config.warpgroups ? lower_chain_by_warpgroups(block) : lower_chain_by_warps(block);
  return std::move(block.emitter.memory.footprint);
}

// Each schedule has a range of the grid's blocks.
void lower_schedules(LowerContext& context, std::span<const Schedule* const> schedules) {
  Kernel& kernel = context.kernel;
  kernel.thread = context.declare(kernel.index_type, "thread", symbol("threadIdx.x"));
  for (const Schedule* schedule : schedules) {
    const Expr first = kernel.blocks;
    kernel.blocks = first + schedule->blocks;
    const auto body = [&] {
      context.add(Fence{schedule->description});
      const Term number = first == 0 ? symbol("blockIdx.x") : infix(symbol("blockIdx.x"), "-", index(first));
      const Expr block = schedule->blocks == 1 ? 0 : context.index_variable("block", number);
      kernel.footprints.push_back(schedule->chain ? lower_chain(context, *schedule, block)
                                                  : lower_stages(context, *schedule, block));
    };
    if (schedule == schedules.back() &&
        schedule->config.cluster * schedule->config.matmul.cluster() == kernel.cluster_blocks)
      return body();
    context.nest(If{infix(symbol("blockIdx.x"), "<", index(kernel.blocks))}, [&] {
      body();
      context.add(Return{});
    });
  }
  kernel.blocks = kernel.cluster_blocks * ceil_div(kernel.blocks, kernel.cluster_blocks);
}

// Left to itself, the assembler saves registers for more blocks than these schedules have, by putting loads off.
bool has_few_blocks(const Schedule* schedule) {
  return schedule->turns ||
         (schedule->chain && !schedule->config.chain.warpgroups && schedule->config.threads <= 128) ||
         (schedule->config.kind == ScheduleConfig::Kind::matmul && schedule->config.matmul.stages == 0);
}

}  // namespace

std::vector<Kernel> lower(std::span<const ScheduledKernel> scheduled, const Graph& graph, const Memory& memory,
                          const Target& target, const CompilerOptions& options) {
  const auto names = std::make_shared<std::vector<std::string>>(graph.parameter_names());
  for (std::string& name : *names) name = identifier(name);
  const auto first_output = std::ranges::min_element(graph.results, {}, &Result::parameter);
  const std::string stem = "frit_" + (graph.results.empty() ? "" : (*names)[first_output->parameter]);
  std::vector<Kernel> kernels;
  kernels.reserve(scheduled.size());
  for (const ScheduledKernel& source : scheduled) {
    std::vector<const Schedule*> schedules;
    for (const Schedule& schedule : source.schedules) {
      if (schedule.blocks != 0) schedules.push_back(&schedule);
    }
    Kernel& kernel = kernels.emplace_back(
        Kernel{.symbols = Symbols(names),
               .name = fmt::format("{}_{}", stem, kernels.size()),
               .description = join(schedules, "; ", [](const Schedule* schedule) { return schedule->description; }),
               .index_type = memory.wide_offsets ? i64 : i32,
               .threads = source.threads()});
    kernel.cluster_blocks = source.cluster();
    for (const Schedule* schedule : schedules) {
      kernel.max_dynamic_shared_bytes =
          std::max(kernel.max_dynamic_shared_bytes, static_cast<int>(schedule->dynamic_shared_bytes));
      kernel.loads_first |= schedule->config.loads_first;
    }
    if (!source.reason.empty()) kernel.description += ". A kernel of its own because " + source.reason;
    if (std::ranges::any_of(schedules, has_few_blocks)) kernel.min_blocks = kernel.threads > 256 ? 1 : 2;
    kernel.dynamic_shared = kernel.symbols.add({Variable::Kind::dynamic_shared, u8, "dynamic_shared", 0, true});
    LowerContext context{graph, memory, target, options, kernel};
    lower_schedules(context, schedules);
  }
  return kernels;
}

}  // namespace frit
