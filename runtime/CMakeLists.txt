frit_library(runtime
  SOURCES batch.cpp batch_source.cpp bundle_file.cpp code.cpp counters.cpp device_memory.cpp disk_cache.cpp driver.cpp
          environment.cpp executable.cpp flat_plan.cpp formulas.cpp gpu.cpp host_mapping.cpp imports.cpp jit.cpp
          library.cpp loader.cpp nvrtc.cpp overlap.cpp tensor_maps.cpp
  USES frit_plan Threads::Threads ${CMAKE_DL_LIBS})
