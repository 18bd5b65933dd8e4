frit_test(expr SOURCES expr_test.cpp USES frit_symbolic)
