add_executable(fuzz_programs
  builder.cpp case.cpp chain_steps.cpp configs.cpp main.cpp ordering_steps.cpp pointwise_steps.cpp product_steps.cpp
  row_steps.cpp run.cpp selection_steps.cpp shrink.cpp)
target_link_libraries(fuzz_programs PRIVATE frit_harness)
frit_configure(fuzz_programs)

foreach(family pointwise rows selection products ordering)
  add_test(NAME fuzz_${family} COMMAND fuzz_programs ${family} --count 40)
endforeach()
add_test(NAME fuzz_chains COMMAND fuzz_programs chains --count 16)
