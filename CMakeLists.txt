cmake_minimum_required(VERSION 3.22)
project(frit VERSION 0.1.0 LANGUAGES C CXX)

option(FRIT_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_PYTHON "Build the Python package" OFF)
option(FRIT_INSTALL "Let cmake --install copy frit" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_WERROR "Treat compiler warnings as errors" OFF)

# Programs find the build's libraries by a relative path, so `make dist` can copy them.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/FritBundle.cmake)
include(cmake/Targets.cmake)

if(FRIT_BUILD_TESTS)
  include(cmake/Testing.cmake)
endif()

# In order of dependence: each includes only those before it. tests/folders checks that.
set(frit_folders support symbolic plan checkpoint/io checkpoint/audit ir ir/autodiff frontend
                 compiler compiler/passes compiler/fusion compiler/chains compiler/schedule
                 codegen codegen/lower codegen/optimise codegen/cuda
                 compiler/heuristics compiler/pipeline.h compiler/pipeline.cpp
                 runtime tools/sim api tools/cli)
foreach(folder ${frit_folders})
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(FRIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(FRIT_INSTALL)
  include(cmake/Install.cmake)
endif()

if(FRIT_BUILD_TESTS)
  add_subdirectory(tests)
  frit_add_tests(examples)
  add_subdirectory(bench)
endif()
