frit_test(ir SOURCES evaluate_test.cpp facts_test.cpp verify_test.cpp USES frit_ir)
