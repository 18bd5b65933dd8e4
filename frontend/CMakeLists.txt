frit_library(frontend
  SOURCES advice.cpp backward.cpp builtins.cpp calls.cpp constants.cpp context.cpp diagnostics.cpp expressions.cpp
          free_names.cpp frontend.cpp gradients.cpp lexer.cpp lost_updates.cpp matmul.cpp operators.cpp
          ordering.cpp parser.cpp pointwise.cpp primitives.cpp promotion.cpp scalars.cpp shapes.cpp spellings.cpp statements.cpp subscripts.cpp
          value.cpp
  USES frit_autodiff)
get_target_property(sources frit_frontend SOURCES)
frit_prefer_size(${sources})
frit_embed(frit_frontend ${CMAKE_CURRENT_SOURCE_DIR}/library.frit library)
foreach(name reductions shapes scaled_formats products attention ordering random torch)
  frit_embed(frit_frontend ${CMAKE_CURRENT_SOURCE_DIR}/${name}.frit ${name}_library)
endforeach()
