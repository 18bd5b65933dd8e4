frit_library(codegen
  SOURCES aliasing.cpp dump.cpp kernel_ir.cpp print_term.cpp symbols.cpp term.cpp verify.cpp
          lower/casts.cpp lower/context.cpp lower/distributed_value.cpp lower/elemental_emitter.cpp
          lower/global_memory.cpp lower/lower.cpp lower/maps.cpp lower/matmul.cpp lower/pieces.cpp lower/points.cpp
          lower/reductions.cpp lower/running_sums.cpp lower/shared_memory.cpp lower/stages.cpp lower/top_k.cpp
          lower/in_scratch.cpp lower/masked_tiles.cpp lower/scan.cpp lower/values.cpp
          lower/accumulator_stores.cpp lower/product_scales.cpp lower/product_tiles.cpp lower/unpacking.cpp
          lower/ring.cpp lower/warpgroups.cpp lower/chains/block.cpp lower/chains/copies.cpp lower/chains/steps.cpp
          lower/chains/sums.cpp lower/chains/warpgroups.cpp lower/chains/warps.cpp
          optimise/cache_rows.cpp optimise/dependent_launch.cpp optimise/hoist_loads.cpp optimise/name_indices.cpp
          cuda/device_library.cpp cuda/print.cpp
  USES frit_compiler frit_plan)
file(GLOB chain_sources lower/chains/*.cpp)
frit_prefer_size(${chain_sources})

foreach(name types memory arithmetic conversions collectives running_sums clusters ordering matrices warpgroups chains)
  frit_embed(frit_codegen ${CMAKE_CURRENT_SOURCE_DIR}/device/${name}.cuh ${name})
endforeach()
