add_library(frit_sim SHARED
  approximate_ops.cpp assembler.cpp async_copy_ops.cpp atomic.cpp barrier_ops.cpp barriers.cpp bulk_copy_ops.cpp
  clocks.cpp cluster.cpp cluster_ops.cpp compare_ops.cpp control_ops.cpp convert_ops.cpp copy_groups.cpp devices.cpp
  driver.cpp driver_context.cpp driver_launch.cpp driver_lookup.cpp driver_memory.cpp driver_module.cpp
  driver_stream.cpp driver_tensor_map.cpp execute.cpp float_ops.cpp global_memory.cpp integer_ops.cpp lexer.cpp
  matrix_ops.cpp mbarrier_ops.cpp mbarriers.cpp memory_ops.cpp module.cpp multiplicand.cpp regions.cpp
  shared_memory.cpp statement.cpp tensor_map.cpp variable.cpp warpgroup.cpp warpgroup_ops.cpp)
frit_configure(frit_sim)
target_link_libraries(frit_sim PRIVATE frit_fmt Threads::Threads ${CMAKE_DL_LIBS})
# Every test waits for the simulator, so it is optimised in a debug build too.
target_compile_options(frit_sim PRIVATE -O2 -fno-math-errno)
# -Bsymbolic-functions: a real driver in the same process has the same names. nodelete: threads free their state on exit.
target_link_options(frit_sim PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_property(TARGET frit_sim APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
