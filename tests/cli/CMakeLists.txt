frit_test(cli SOURCES commands_test.cpp doctor_test.cpp inputs_test.cpp tune_test.cpp USES frit_cli)
add_dependencies(test_cli frit_program)
