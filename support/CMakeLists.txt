frit_library(support
  SOURCES atomic_file.cpp dtype.cpp json.cpp parallel.cpp rounding.cpp
  USES frit_fmt frit_llvm Threads::Threads)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -std=c++17)  # json.h says why
