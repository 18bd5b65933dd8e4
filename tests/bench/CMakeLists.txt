find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_test(NAME bench_tools COMMAND Python3::Interpreter -m unittest discover -s tests/bench -p *_test.py
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME bench_figures COMMAND Python3::Interpreter -m bench check WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST bench_tools bench_figures PROPERTY ENVIRONMENT
  FRIT_BUILD=${PROJECT_BINARY_DIR} FRIT_NVDISASM=${FRIT_NVDISASM})
# Python cannot load a simulator that was built with a sanitizer.
if(NOT FRIT_NVDISASM OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set_property(TEST bench_tools bench_figures PROPERTY DISABLED TRUE)
endif()
