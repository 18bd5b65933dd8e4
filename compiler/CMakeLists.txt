frit_library(compiler
  SOURCES simplify.cpp simplify_maps.cpp simplify_top.cpp simplify_views.cpp target.cpp
  USES frit_ir)
