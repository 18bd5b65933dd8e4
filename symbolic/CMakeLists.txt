frit_library(symbolic SOURCES algebra.cpp expr.cpp number.cpp tape.cpp USES frit_support)
