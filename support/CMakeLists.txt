frit_library(support SOURCES dtype.cpp json.cpp rounding.cpp USES frit_fmt frit_llvm)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -std=c++17)  # json.h says why
