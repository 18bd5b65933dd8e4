frit_test(simplify SOURCES simplify_test.cpp USES frit_compiler frit_oracle)
