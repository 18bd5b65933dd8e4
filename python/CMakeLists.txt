set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3.1 CONFIG REQUIRED HINTS ${PROJECT_SOURCE_DIR}/.deps/python/nanobind/cmake)

# With nanobind's backend in a package of its own, one binary serves every Python from 3.10 on.
nanobind_add_module(frit_native BACKEND_MODULE nanobind_backend NB_DOMAIN frit NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
  native/arrays.cpp native/audit.cpp native/constants.cpp native/interface.cpp native/module.cpp native/program.cpp)
frit_configure(frit_native)
target_link_libraries(frit_native PRIVATE frit_api)
target_compile_definitions(frit_native PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
target_link_options(frit_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set(package ${CMAKE_CURRENT_BINARY_DIR}/frit)
set_target_properties(frit_native PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# The package as it is in a wheel, made of links, so that PYTHONPATH=build/python imports it.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS frit/*.py frit/*.pyi frit/py.typed)
foreach(file ${sources} ${PROJECT_BINARY_DIR}/bin/frit ${PROJECT_BINARY_DIR}/lib/libfrit_sim.so)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
add_custom_target(frit_python)
add_dependencies(frit_python frit_native frit_program frit_sim)

install(TARGETS frit_native frit_program frit_sim DESTINATION frit COMPONENT python EXCLUDE_FROM_ALL)
