frit_test(codegen SOURCES examples_test.cpp kernels_test.cpp products_test.cpp trial.cpp variants_test.cpp
  USES frit_harness)

# The examples are built in, so that the test runs from any folder.
file(GLOB programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/programs/*.frit)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${programs})
set(examples "")
foreach(program ${programs})
  file(READ ${program} text)
  string(APPEND examples "${text}# End of example\n")
endforeach()
file(CONFIGURE OUTPUT examples.txt CONTENT "@examples@" @ONLY)
frit_embed(test_codegen ${CMAKE_CURRENT_BINARY_DIR}/examples.txt examples)
