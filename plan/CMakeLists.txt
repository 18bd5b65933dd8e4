frit_library(plan SOURCES bytes.cpp serialise.cpp USES frit_symbolic)
