# Through libfrit.so, as a user's program is.
frit_test(bindings SOURCES c_api_test.cpp tensor_view_test.cpp USES frit::frit)
target_include_directories(test_bindings SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE_DIR} ${FRIT_CUDA_INCLUDE_DIR}/cccl)

# A sanitised library cannot be linked into a plain program.
if(FRIT_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_test(NAME installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(installed PROPERTIES ENVIRONMENT
    "FRIT_NVRTC=${FRIT_NVRTC_LIBRARY};CMAKE_GENERATOR=${CMAKE_GENERATOR};CXX=${CMAKE_CXX_COMPILER}")
endif()
