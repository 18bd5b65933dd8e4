# Only toml++'s headers are used, so that it is no run-time dependency.
find_path(FRIT_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

frit_library(api
  SOURCES aot.cpp argument.cpp bundle.cpp c_api.cpp device.cpp dlpack.cpp examine.cpp for_each.cpp kernel.cpp
          manifest.cpp prepared.cpp program.cpp record.cpp signature.cpp tensor_view.cpp warnings.cpp
          difference.cpp example.cpp trial_memory.cpp tune.cpp tuning_records.cpp
  USES frit_audit frit_pipeline frit_frontend frit_io frit_runtime)
frit_prefer_size(aot.cpp example.cpp manifest.cpp record.cpp tune.cpp tuning_records.cpp)
target_include_directories(frit_api SYSTEM PRIVATE ${FRIT_TOML_INCLUDE_DIR})
add_dependencies(frit_api frit_sim)

add_library(frit SHARED $<TARGET_OBJECTS:frit_api> $<TARGET_OBJECTS:frit_audit>)
add_library(frit::frit ALIAS frit)
frit_configure(frit)
target_include_directories(frit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:include>)
target_link_libraries(frit PRIVATE frit_api)
# nodelete: the kernels that it has loaded outlast any dlclose.
target_link_options(frit PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(frit PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
