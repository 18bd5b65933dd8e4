frit_library(ir SOURCES evaluate.cpp evaluate_map.cpp facts.cpp graph.cpp op.cpp print.cpp verify.cpp USES frit_plan)
