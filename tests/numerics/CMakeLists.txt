frit_test(numerics SOURCES casts_test.cpp division_test.cpp functions_test.cpp USES frit_harness frit_oracle)
foreach(arch sm_75 sm_80 sm_90)
  frit_exhaustive_test(all_casts_${arch} test_numerics --gtest_filter=*Exhaustive*/${arch})
endforeach()
