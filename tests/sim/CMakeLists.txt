# These programs link the simulator in place of libcuda and declare it with NVIDIA's own cuda.h, which checks its ABI.
frit_library(sim_harness SOURCES harness.cpp USES frit_sim ${FRIT_NVRTC_LIBRARY})
target_include_directories(frit_sim_harness SYSTEM PUBLIC ${FRIT_CUDA_INCLUDE_DIR})
target_compile_definitions(frit_sim_harness PRIVATE FRIT_CUDA_INCLUDE_DIR="${FRIT_CUDA_INCLUDE_DIR}")

frit_test(sim
  SOURCES arithmetic_test.cpp bulk_copy_test.cpp cluster_test.cpp dependent_launch_test.cpp driver_test.cpp
          fault_test.cpp formats_test.cpp kernel_test.cpp matrix_test.cpp ptx_test.cpp warpgroup_test.cpp
  USES frit_sim_harness)
# NVIDIA's half headers pun types.
set_source_files_properties(formats_test.cpp PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)

add_executable(sim_rate ${PROJECT_SOURCE_DIR}/bench/sim_rate.cpp)
target_link_libraries(sim_rate PRIVATE frit_sim_harness)
frit_configure(sim_rate)
