frit_library(compiler
  SOURCES access.cpp fuse.cpp layout.cpp memory.cpp product.cpp rules.cpp schedule.cpp shapes.cpp simplify.cpp simplify_maps.cpp
          simplify_top.cpp simplify_views.cpp sites.cpp small_scatter.cpp split.cpp subtotals.cpp target.cpp tiling.cpp writes.cpp
  USES frit_ir)
