# Examples see only the public headers and libfrit.so, as a user's program does.
function(frit_example name source)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE frit::frit)
  target_compile_options(example_${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                                 $<$<BOOL:${FRIT_WERROR}>:-Werror>)
  set_target_properties(example_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# Each checks its own results.
function(frit_example_test name)
  add_test(NAME example_${name} COMMAND example_${name} ${ARGN})
endfunction()

frit_example(blend blend.cpp)
frit_example_test(blend)

frit_example(fused_add_topk_div fused_add_topk_div.cpp)
frit_example_test(fused_add_topk_div)

frit_example(bundled bundled.cpp)
# Building the examples must not fill the user's own cache.
set_property(DIRECTORY PROPERTY RULE_LAUNCH_CUSTOM "${CMAKE_COMMAND} -E env \"FRIT_CACHE_DIR=${frit_test_cache}/frit\"")
frit_add_bundle(example_kernels MANIFEST kernels.toml)
frit_example_test(bundled ${example_kernels_BUNDLE})
set_property(TEST example_bundled APPEND PROPERTY ENVIRONMENT FRIT_NO_JIT=1 FRIT_NVRTC=/nowhere)

# This one calls the CUDA driver itself. The test links it to the simulator, which exports the same names.
frit_example(blend_on_simulated_gpu blend_on_gpu.cpp)
target_include_directories(example_blend_on_simulated_gpu SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE_DIR})
target_link_libraries(example_blend_on_simulated_gpu PRIVATE frit_sim)
frit_example_test(blend_on_simulated_gpu sim)

find_library(FRIT_CUDA_DRIVER cuda HINTS ${FRIT_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib/stubs lib64/stubs)
if(FRIT_CUDA_DRIVER)
  frit_example(blend_on_gpu blend_on_gpu.cpp)
  target_include_directories(example_blend_on_gpu SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE_DIR})
  target_link_libraries(example_blend_on_gpu PRIVATE ${FRIT_CUDA_DRIVER})
endif()
