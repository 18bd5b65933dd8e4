# The settings that every target of the project shares.
function(frit_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  # No contraction: host arithmetic is a reference for exact results.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                                           $<$<BOOL:${FRIT_WERROR}>:-Werror>)
  # GCC's guesses at this are often wrong inside the standard library's types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

# frit_library(NAME SOURCES ... USES ...): one folder's static library, frit_NAME.
function(frit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(frit_${name} STATIC ${arg_SOURCES})
  target_link_libraries(frit_${name} PUBLIC ${arg_USES})
  frit_configure(frit_${name})
endfunction()

# frit_embed(TARGET FILE NAME): FILE's text as `std::string_view frit::embedded::NAME()`.
function(frit_embed target file name)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${generated} @ONLY CONTENT [[
#include <string_view>
namespace frit::embedded {
std::string_view @name@() { return R"embedded(@text@)embedded"; }
}
]])
  target_sources(${target} PRIVATE ${generated})
endfunction()

# frit_prefer_size(SOURCE...): for code that takes little of any call's time. libfrit.so must stay under 5 MB.
function(frit_prefer_size)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endfunction()
