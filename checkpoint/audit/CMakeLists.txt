frit_library(audit
  SOURCES advice.cpp audit.cpp checkpoint.cpp convert.cpp floats.cpp foreign.cpp histogram.cpp linear_layers.cpp
          loaders.cpp model_config.cpp model_folder.cpp pieces.cpp plan.cpp recipe.cpp report.cpp roles.cpp shell.cpp
          stored_scales.cpp writer.cpp
  USES frit_io)
frit_embed(frit_audit ${CMAKE_CURRENT_SOURCE_DIR}/page.css page_style)
