frit_library(plan SOURCES algebra.cpp expr.cpp number.cpp USES frit_support)
