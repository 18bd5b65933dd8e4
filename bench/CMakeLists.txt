find_package(benchmark REQUIRED)

# frit_benchmark(NAME USES...): the program bench_NAME, from NAME.cpp.
function(frit_benchmark name)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
  frit_configure(bench_${name})
endfunction()

frit_benchmark(plan frit_cli)
target_sources(bench_plan PRIVATE graph_json.cpp)
add_executable(bench_trace trace/flow.cpp trace/main.cpp trace/reuse.cpp trace/sample.cpp trace/steps.cpp trace/warp.cpp)
target_link_libraries(bench_trace PRIVATE frit_support)
frit_configure(bench_trace)
# At -O2, GCC leaves most of the loops over a warp's lanes scalar.
target_compile_options(bench_trace PRIVATE $<$<CONFIG:Release>:-O3>)
frit_benchmark(passes frit_cli benchmark::benchmark_main)

# It has the real driver's name, so it stays out of lib/. A program that links it finds it already loaded.
add_library(null_driver SHARED null_driver.cpp)
frit_configure(null_driver)
set_target_properties(null_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/null_driver)
frit_benchmark(launch frit null_driver benchmark::benchmark_main)
frit_benchmark(disk_hit frit_api)
