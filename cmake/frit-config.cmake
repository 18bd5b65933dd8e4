# Read by find_package(frit). The library has no dependency that a user must find.
include(${CMAKE_CURRENT_LIST_DIR}/frit-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/FritBundle.cmake)
