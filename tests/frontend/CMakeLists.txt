frit_test(frontend
  SOURCES harness.cpp errors_test.cpp extremes_test.cpp functions_test.cpp programs_test.cpp shapes_test.cpp
          signature_test.cpp spellings_test.cpp
  USES frit_frontend)
