frit_library(compiler
  SOURCES guards.cpp memory.cpp places.cpp region.cpp shapes.cpp target.cpp unique_indices.cpp
          passes/accumulate.cpp passes/argmax.cpp passes/chunked_values.cpp passes/chunks.cpp passes/merges.cpp
          passes/constancy.cpp passes/cuts.cpp passes/legalise.cpp passes/rewriter.cpp passes/simplify.cpp
          passes/simplify_concatenations.cpp passes/simplify_maps.cpp passes/simplify_top.cpp passes/simplify_views.cpp
          passes/running_sums.cpp passes/scaled_products.cpp passes/small_scatter.cpp passes/split_reductions.cpp
          chains/chain.cpp chains/nodes.cpp chains/reader.cpp chains/shares.cpp chains/sums.cpp
          fusion/access.cpp fusion/groups.cpp fusion/inspect.cpp fusion/iteration_space.cpp fusion/levels.cpp
          fusion/atomic_writes.cpp fusion/masks.cpp fusion/moved_writes.cpp fusion/partition.cpp fusion/writes.cpp
          schedule/apply.cpp schedule/axis_order.cpp schedule/config.cpp schedule/distribute.cpp schedule/inspect.cpp
          schedule/kernels.cpp schedule/layout.cpp schedule/loops.cpp schedule/matmul_layouts.cpp
          schedule/chains.cpp schedule/ordering.cpp schedule/stages.cpp schedule/warpgroups.cpp schedule/workspace.cpp
  USES frit_ir)

# These come after codegen/, whose kernel IR they use.
frit_library(pipeline
  SOURCES heuristics/block_work.cpp heuristics/blocked.cpp heuristics/blocked_cuts.cpp heuristics/cost.cpp
          heuristics/chain_configs.cpp heuristics/chains.cpp
          heuristics/heuristics.cpp heuristics/long_rows.cpp heuristics/matmul.cpp heuristics/neighbours.cpp
          heuristics/ordering.cpp heuristics/ranking.cpp heuristics/sizes.cpp heuristics/warpgroups.cpp pipeline.cpp
  USES frit_codegen)

file(GLOB seldom_hot chains/*.cpp schedule/chains.cpp heuristics/chain*.cpp */inspect.cpp)
frit_prefer_size(${seldom_hot} heuristics/neighbours.cpp passes/accumulate.cpp passes/chunked_values.cpp passes/chunks.cpp
                 passes/merges.cpp passes/scaled_products.cpp passes/split_reductions.cpp schedule/config.cpp)
