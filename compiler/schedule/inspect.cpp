// The verifier and the dump of scheduled kernels.

#include <algorithm>

#include "compiler/schedule/kernels.h"
#include "ir/print.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

void verify_stage(const Stage& stage, const Schedule& schedule) {
  const Shape& shape = stage.domain()->shape;
  Shape covered(shape.size(), 1);
  std::uint32_t bits = 0;
  for (const LayoutAxis& axis : stage.layout) {
    if ((bits & axis.thread_bits()) != 0) fail_internal("two axes of a layout use the same threads");
    bits |= axis.thread_bits();
    for (const LayoutAxis::Part& part : axis.parts)
      covered.at(part.place.axis) = covered[part.place.axis] * part.extent;
    if (!axis.is_outer() && (axis.thread_bits() & ~schedule.tile_bits) != 0)
      fail_internal("a tile is spread over threads that cannot exchange values");
  }
  if (bits >= static_cast<std::uint32_t>(schedule.config.threads))
    fail_internal("a layout needs more threads than a block has");
  if (covered != shape) fail_internal("a layout does not cover its value");
}

std::string spell_stage(const Stage& stage, const NodeLabels& label, std::span<const std::string> names) {
  std::string text;
  switch (stage.kind) {
    case Stage::Kind::collective: text = fmt::format("{} {}", op_info(stage.node->op).name, label(stage.node)); break;
    case Stage::Kind::exchange: text = "exchange " + label(stage.node); break;
    default:
      text = (stage.kind == Stage::Kind::store ? "store " : "partial sum ") +
             join(stage.writes, ", ", [&](const Write& write) { return names[write.parameter]; });
  }
  if (stage.joins_loop) return text + (stage.is_running ? ", as a running sum in the same loop" : ", in the same loop");
  for (const LayoutAxis& axis : stage.layout) {
    if (axis.parts.empty() && axis.digits.empty()) continue;
    std::string digits = to_string(axis.digits);
    if (axis.trips() != 1)
      digits += fmt::format("{}{}", digits.empty() ? "" : ", ", axis.is_outer() ? "blocks" : "loop");
    text += fmt::format("\n      {}: {}", to_string(axis.end - axis.begin, names), digits);
  }
  return text;
}

}  // namespace

void verify(std::span<const ScheduledKernel> kernels) {
  for (const ScheduledKernel& kernel : kernels) {
    for (const Schedule& schedule : kernel.schedules) {
      if (schedule.config.threads != kernel.threads()) fail_internal("a kernel's schedules differ in their threads");
      if (schedule.chain) continue;
      for (const Stage& stage : schedule.stages) verify_stage(stage, schedule);
    }
  }
}

std::string to_string(const Graph& graph, std::span<const ScheduledKernel> kernels) {
  const std::vector<std::string> names = graph.parameter_names();
  const NodeLabels label(graph);
  std::string text;
  for (const ScheduledKernel& kernel : kernels) {
    text += fmt::format("kernel {}\n", &kernel - kernels.data());
    for (const Schedule& schedule : kernel.schedules) {
      text += fmt::format("  {}\n    config: {}\n    blocks: {}\n", schedule.description,
                          to_string(to_json(schedule.config)), to_string(schedule.blocks, names));
      for (const Stage& stage : schedule.stages) text += fmt::format("    {}\n", spell_stage(stage, label, names));
    }
  }
  return text;
}

}  // namespace frit
