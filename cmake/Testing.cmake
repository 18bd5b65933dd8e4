enable_testing()

# CTest runs this script before any test, so that each inherits caches in the build folder and none of the user's own
# settings that would make frit write elsewhere or refuse to compile.
set(frit_test_cache ${PROJECT_BINARY_DIR}/test-cache)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/test_environment.cmake @ONLY CONTENT [[
set(ENV{FRIT_CACHE_DIR} "@frit_test_cache@/frit")
set(ENV{TRITON_HOME} "@frit_test_cache@")
foreach(name FRIT_CACHE_MAX_BYTES FRIT_NO_JIT FRIT_RECORD FRIT_TUNING TRITON_CACHE_DIR)
  unset(ENV{${name}})
endforeach()
]])

# frit_add_tests(FOLDER): add_subdirectory for a folder of tests. CTest may be started there or at the top.
function(frit_add_tests folder)
  add_subdirectory(${folder})
  set_property(DIRECTORY ${folder} APPEND PROPERTY TEST_INCLUDE_FILES ${PROJECT_BINARY_DIR}/test_environment.cmake)
endfunction()

# frit_test(NAME SOURCES ... USES ...): one GoogleTest program, test_NAME. Its tests with "Exhaustive" in their names are
# left to frit_exhaustive_test.
function(frit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${arg_USES} GTest::gtest_main)
  frit_configure(test_${name})
  add_test(NAME ${name} COMMAND test_${name} --gtest_filter=-*Exhaustive*)
endfunction()

# frit_exhaustive_test(NAME COMMAND...): a test that `make test-full` runs, and `make test` does not.
function(frit_exhaustive_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  # The costliest tests start first, so that no core is left with a long one at the end.
  set_tests_properties(${name} PROPERTIES LABELS exhaustive COST 1000)
endfunction()
