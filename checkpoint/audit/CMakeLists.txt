frit_library(audit
  SOURCES audit.cpp checkpoint.cpp convert.cpp floats.cpp histogram.cpp pieces.cpp report.cpp
  USES frit_io)
frit_embed(frit_audit ${CMAKE_CURRENT_SOURCE_DIR}/page.css page_style)
