frit_library(ir SOURCES facts.cpp graph.cpp op.cpp USES frit_plan)
