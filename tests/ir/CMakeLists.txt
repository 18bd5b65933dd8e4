frit_test(ir SOURCES evaluate_test.cpp shape_env_test.cpp verify_test.cpp USES frit_ir)
