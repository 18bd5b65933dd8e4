frit_library(plan SOURCES algebra.cpp expr.cpp number.cpp bytes.cpp serialise.cpp tape.cpp USES frit_support)
