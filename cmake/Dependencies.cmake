find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Distributions ship fmt as a shared library or header-only. One object file gives a static one that
# costs the other sources only <fmt/core.h>.
add_library(frit_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_static.cpp)
get_target_property(fmt_includes fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(frit_fmt SYSTEM PUBLIC ${fmt_includes})
target_compile_features(frit_fmt PUBLIC cxx_std_20)
set_target_properties(frit_fmt PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

find_package(LLVM REQUIRED CONFIG)
if(LLVM_VERSION_MAJOR LESS 14)
  message(FATAL_ERROR "frit needs LLVM 14 or newer, and found ${LLVM_VERSION} in ${LLVM_DIR}")
endif()
add_library(frit_llvm INTERFACE)
target_include_directories(frit_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# Unused parts of LLVM Support name z3, zlib and terminfo; none must become a run-time dependency.
target_link_libraries(frit_llvm INTERFACE LLVMSupport)
target_link_options(frit_llvm INTERFACE LINKER:--as-needed LINKER:--gc-sections)
