find_package(benchmark REQUIRED)

# frit_benchmark(NAME USES...): the program bench_NAME, from NAME.cpp.
function(frit_benchmark name)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
  frit_configure(bench_${name})
endfunction()

frit_benchmark(plan frit_cli)
frit_benchmark(passes frit_cli benchmark::benchmark_main)
