frit_library(autodiff
  SOURCES cotangent.cpp differentiate.cpp formula.cpp indices.cpp maps.cpp marks.cpp moves.cpp pieces.cpp reductions.cpp
  USES frit_ir)
