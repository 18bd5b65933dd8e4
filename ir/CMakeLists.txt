frit_library(ir
  SOURCES combiner.cpp evaluate.cpp evaluate_map.cpp shape_env.cpp graph.cpp op.cpp print.cpp verify.cpp
  USES frit_plan)
