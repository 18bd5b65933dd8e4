frit_test(audit SOURCES audit_test.cpp USES frit_harness frit_oracle)
add_dependencies(test_audit frit_program)
