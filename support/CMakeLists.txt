frit_library(support SOURCES dtype.cpp rounding.cpp USES frit_fmt frit_llvm)
