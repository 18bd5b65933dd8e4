frit_library(harness SOURCES tensor.cpp USES frit_api)
frit_library(oracle SOURCES oracle.cpp USES frit_support)
