frit_library(codegen
  SOURCES accesses.cpp build_plan.cpp casts.cpp device_library.cpp exchange.cpp indices.cpp maps.cpp points.cpp
          product.cpp product_loop.cpp puller.cpp reductions.cpp section.cpp signature.cpp top_k.cpp values.cpp writer.cpp
  USES frit_compiler frit_plan)

foreach(name types memory arithmetic conversions collectives matrices)
  frit_embed(frit_codegen ${CMAKE_CURRENT_SOURCE_DIR}/device/${name}.cuh ${name})
endforeach()
