frit_library(cli
  SOURCES aot.cpp bench.cpp cache.cpp command.cpp doctor.cpp efficiency.cpp emit.cpp explain.cpp features.cpp inputs.cpp
          job.cpp literal.cpp narrow.cpp run.cpp self_test.cpp tensors.cpp tune.cpp
  USES frit_api frit_io)
frit_embed(frit_cli ${CMAKE_CURRENT_SOURCE_DIR}/schedules.json schedules)

find_package(CLI11 REQUIRED)
add_executable(frit_program main.cpp)
target_link_libraries(frit_program PRIVATE frit_cli CLI11::CLI11)
target_compile_definitions(frit_program PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
frit_configure(frit_program)
set_target_properties(frit_program PROPERTIES OUTPUT_NAME frit)
add_executable(frit::program ALIAS frit_program)
