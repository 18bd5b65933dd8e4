frit_library(autodiff
  SOURCES accumulate.cpp cotangent.cpp differentiate.cpp formula.cpp indices.cpp maps.cpp marks.cpp moves.cpp pieces.cpp
          reductions.cpp scans.cpp
  USES frit_ir)
get_target_property(sources frit_autodiff SOURCES)
frit_prefer_size(${sources})
