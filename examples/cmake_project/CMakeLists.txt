# A project of its own. Point it at an installed frit with -DCMAKE_PREFIX_PATH, or at a repository with -DFRIT_URL.
cmake_minimum_required(VERSION 3.22)
project(uses_frit LANGUAGES C CXX)

if(FRIT_URL)
  include(FetchContent)
  set(FRIT_TAG main CACHE STRING "The commit, tag or branch of frit")
  FetchContent_Declare(frit GIT_REPOSITORY ${FRIT_URL} GIT_TAG ${FRIT_TAG})
  FetchContent_MakeAvailable(frit)
else()
  find_package(frit 0.1 REQUIRED)
endif()

add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_cpp PRIVATE frit::frit)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE frit::frit)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
