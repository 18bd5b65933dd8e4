# frit_add_bundle(NAME MANIFEST FILE [OUTPUT FILE] [ARCHITECTURES sm_80 ...])
#
# Adds the target NAME, which builds a bundle (by default NAME.bundle in the current binary folder) and builds it again
# when the manifest, a program file that it names, or frit changes. The bundle's path is left in NAME_BUNDLE.
# It uses the program frit::program, or else `frit` from the PATH.
function(frit_add_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MANIFEST;OUTPUT" "ARCHITECTURES")
  if(NOT arg_MANIFEST OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Write frit_add_bundle(NAME MANIFEST FILE [OUTPUT FILE] [ARCHITECTURES sm_80 ...])")
  endif()
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${name}.bundle)
  endif()
  cmake_path(ABSOLUTE_PATH arg_MANIFEST)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(TARGET frit::program)
    set(program frit::program)
  else()
    find_program(program frit REQUIRED NO_CACHE)
  endif()
  if(arg_ARCHITECTURES)
    list(JOIN arg_ARCHITECTURES "," architectures)
    set(arch_option --arch ${architectures})
  endif()

  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.bundle.d)
  add_custom_command(
    OUTPUT ${arg_OUTPUT}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${program} aot ${arg_MANIFEST} -o ${arg_OUTPUT} --depfile ${depfile} ${arch_option}
    DEPENDS ${program} ${arg_MANIFEST}
    DEPFILE ${depfile}
    COMMENT "Building the frit bundle ${name}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${arg_OUTPUT})
  set(${name}_BUNDLE ${arg_OUTPUT} PARENT_SCOPE)
endfunction()
