frit_test(rounding SOURCES rounding_test.cpp USES frit_oracle)
target_include_directories(test_rounding SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE_DIR})
# NVIDIA's half headers pun types.
target_compile_options(test_rounding PRIVATE -fno-strict-aliasing)
