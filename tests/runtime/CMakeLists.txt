# Stands in for releases of NVRTC that are not installed.
add_library(fake_nvrtc MODULE fake_nvrtc.cpp)
frit_configure(fake_nvrtc)
set_target_properties(fake_nvrtc PROPERTIES CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The test plays the caller through NVIDIA's own cuda.h, with the simulator as its driver.
frit_test(runtime
  SOURCES disk_cache_test.cpp driver_test.cpp nvrtc_test.cpp overlap_test.cpp plan_file_test.cpp signals_test.cpp
  USES frit_runtime frit_sim)
target_include_directories(test_runtime SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE_DIR})
target_compile_definitions(test_runtime PRIVATE FRIT_FAKE_NVRTC="$<TARGET_FILE:fake_nvrtc>")
add_dependencies(test_runtime fake_nvrtc)
# disk_cache_test.cpp makes these fail, as a full disk or a network file system does.
target_link_options(test_runtime PRIVATE LINKER:--wrap=open,--wrap=read,--wrap=pwrite,--wrap=close,--wrap=rename,--wrap=lockf)
