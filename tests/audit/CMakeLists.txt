frit_test(audit SOURCES advice_test.cpp audit_test.cpp model_folder_test.cpp widening_test.cpp USES frit_harness frit_oracle)
add_dependencies(test_audit frit_program)
