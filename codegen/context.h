#pragma once

#include "codegen/indices.h"
#include "codegen/values.h"
#include "compiler/schedule.h"

namespace frit {

// What the parts of the generator share while they write one kernel.
struct KernelContext {
  KernelContext(const Graph& graph, const Memory& memory, const Target& target, const CompilerOptions& options,
                int threads)
      : graph(graph),
        memory(memory),
        target(target),
        options(options),
        signature(graph, memory, writer),
        indices(writer, signature, memory.wide_offsets, threads),
        values(writer) {}

  const Graph& graph;
  const Memory& memory;
  const Target& target;
  const CompilerOptions& options;
  Writer writer{1};
  Signature signature;
  Indices indices;
  Values values;
};

// What makes the threads of a tile wait for each other; empty if it has only one.
inline std::string_view barrier(const Section& section) {
  return section.tile_bits == 0 ? "" : section.tile_bits <= kLaneBits ? "__syncwarp();" : "__syncthreads();";
}

}  // namespace frit
