#include "codegen/build_plan.h"

#include <algorithm>

#include "codegen/device_library.h"
#include "codegen/section.h"
#include "compiler/fuse.h"
#include "compiler/rules.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Several unknown row lengths multiply the variants. Past this many, one schedule serves all lengths.
constexpr std::size_t kMaxTunedVariants = 200;
constexpr std::size_t kMaxVariants = 600;

struct EmittedKernel {
  KernelLaunch launch;
  std::string source;
  std::vector<Footprint> footprints;  // one for each section
};

EmittedKernel emit_kernel(const FusedKernel& kernel, std::string name, KernelContext& context) {
  Writer& writer = context.writer;
  Indices& indices = context.indices;
  EmittedKernel result{{.name = std::move(name), .threads = kernel.sections[0].threads}};
  std::vector<const Section*> sections;
  for (const Section& section : kernel.sections) {
    if (section.blocks != 0) sections.push_back(&section);
  }
  writer.line("const {} thread = threadIdx.x;", indices.type());
  for (const Section* section : sections) {
    const Expr first = result.launch.blocks;
    result.launch.blocks = first + section->blocks;
    const bool is_last = section == sections.back();
    if (!is_last) writer.open(fmt::format("if (blockIdx.x < {})", indices.spell(result.launch.blocks)));
    writer.line("// {}", section->description);
    writer.line("const {} block = blockIdx.x{};", indices.type(), first == 0 ? "" : " - " + indices.spell(first));
    const Expr block = section->blocks == 1 ? 0 : indices.variable("block", {0, INT32_MAX}, kPositionTag);
    result.footprints.push_back(emit_section(context, *section, block));
    result.launch.shared_bytes = maximum(result.launch.shared_bytes, result.footprints.back().dynamic_shared_bytes);
    if (is_last) break;
    writer.line("return;");
    writer.close();
  }
  // Only a row cache varies, and little static memory lies beside one.
  result.launch.max_shared_bytes =
      static_cast<int>(result.launch.shared_bytes.as_int().value_or(rules::row_cache_limit(context.target)));
  result.launch.arguments = context.signature.arguments();
  result.launch.description = join(sections, "; ", [](const Section* section) { return section->description; });
  if (!kernel.reason.empty()) result.launch.description += ". A kernel of its own because " + kernel.reason;
  // Left to itself, the assembler saves registers for more blocks than these kernels have, by putting loads off.
  const bool has_few_blocks = std::any_of(sections.begin(), sections.end(), [](const Section* section) {
    return section->turns || (section->product && section->product->stages == 0);
  });
  result.source =
      fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}{}) {}(\n    {}) {{\n{}}}\n",
                  result.launch.threads, has_few_blocks ? fmt::format(", {}", result.launch.threads > 256 ? 1 : 2) : "",
                  result.launch.name, join(context.signature.declarations(), ",\n    "), writer.text());
  return result;
}

// Whether the kernels stay right if the two parameters are the same memory.
bool works_in_place(std::span<const EmittedKernel> kernels, int read, int written) {
  bool is_written = false;
  for (const EmittedKernel& kernel : kernels) {
    const auto any = [&](auto test) { return std::any_of(kernel.footprints.begin(), kernel.footprints.end(), test); };
    if (is_written && any([&](const Footprint& f) { return f.reads.contains(read); })) return false;
    is_written |= any([&](const Footprint& f) { return f.writes.contains(written); });
    if (is_written && any([&](const Footprint& f) { return !f.is_private(read, written); })) return false;
  }
  return true;
}

// Guards against each output being an input that it cannot safely be. Returns false if one is, in the call at hand.
bool exclude_aliases(std::span<const PlanParameter> parameters, std::span<const EmittedKernel> kernels,
                     Overwrites& aliases, ShapeEnv& shape_env) {
  bool excluded = true;
  for (int written = 0; written < std::ssize(parameters); ++written) {
    const PlanParameter& out = parameters[written];
    for (int read = 0; read < std::ssize(parameters) && out.is_written(); ++read) {
      const PlanParameter& in = parameters[read];
      if (in.role != PlanParameter::Role::input || in.shape.size() != out.shape.size() ||
          dtype_bits(in.type) != dtype_bits(out.type))
        continue;
      if ((aliases.contains(written) && aliases.at(written).contains(read)) || works_in_place(kernels, read, written))
        continue;
      Expr same = both(equal(Expr::address(read), Expr::address(written)), less(0, product(out.shape)));
      for (std::size_t axis = 0; axis < in.shape.size(); ++axis)
        same = both(same, equal(in.shape[axis], out.shape[axis]));
      if (shape_env.expect(negation(same))) continue;
      aliases[written].insert(read);
      excluded = false;
    }
  }
  return excluded;
}

Variant build_variant(const Graph& graph, ShapeEnv& shape_env, const Target& target, const CompilerOptions& options,
                      bool dense_only) {
  const Memory chosen = choose_memory(graph, shape_env, dense_only);
  const std::string stem =
      "frit_" + identifier(graph.results.empty() ? "" : graph.parameters[graph.results[0].parameter].name);
  for (Overwrites aliases;;) {
    const FusedProgram program = fuse(graph, aliases, target, options, chosen, shape_env);
    Memory memory = chosen;
    complete_memory(memory, program.graph, shape_env, dense_only);
    std::vector<EmittedKernel> kernels;
    for (const FusedKernel& kernel : program.kernels) {
      KernelContext context(program.graph, memory, target, options, kernel.sections[0].threads);
      kernels.push_back(emit_kernel(kernel, fmt::format("{}_{}", stem, kernels.size()), context));
    }
    if (!exclude_aliases(graph.parameters, kernels, aliases, shape_env)) continue;
    Variant variant{
        .guards = shape_env.guards(), .description = describe(memory), .workspace_bytes = memory.workspace_bytes};
    variant.compiler_options = {options.fast ? "--fmad=true" : "--fmad=false"};
    std::string code;
    for (EmittedKernel& kernel : kernels) {
      code += kernel.source;
      variant.kernels.push_back(std::move(kernel.launch));
    }
    variant.source = fmt::format("// Generated by frit. Compile with {}.\n\n{}{}", join(variant.compiler_options, " "),
                                 device_definitions(code), code);
    return variant;
  }
}

}  // namespace

Plan build_plan(const Graph& graph, const ShapeEnv& shape_env, const Target& target, const CompilerOptions& options,
                Variants variants) {
  Plan plan{target.name, graph.parameters, shape_env.requirements()};
  const auto list_variants = [&](const ShapeEnv& start, std::size_t limit) {
    plan.variants.clear();
    std::optional<std::vector<bool>> path{std::in_place};
    while (path && plan.variants.size() < limit) {
      ShapeEnv decided = start;
      decided.set_path(*path);
      plan.variants.push_back(build_variant(graph, decided, target, options, variants != Variants::all));
      path = decided.next_path();
    }
    return !path;
  };
  if (list_variants(shape_env, variants == Variants::first ? 1 : kMaxTunedVariants) || variants == Variants::first)
    return plan;
  ShapeEnv untuned = shape_env;
  untuned.stop_preferring();
  if (list_variants(untuned, kMaxVariants)) return plan;
  fail("this signature needs over {} variants; give the length of each axis that a top-k runs along", kMaxVariants);
}

}  // namespace frit
