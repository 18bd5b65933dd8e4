frit_test(codegen
  SOURCES direct_writes_test.cpp examples_test.cpp kernels_test.cpp long_rows_test.cpp ordering_test.cpp
          products_test.cpp trial.cpp variants_test.cpp warpgroups_test.cpp
  USES frit_harness)

frit_test(chains SOURCES chains_test.cpp trial.cpp ../compiler/planned.cpp USES frit_harness)

# The examples are built in, so that the test runs from any folder.
file(GLOB programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/programs/*.frit)
# So are some of the catalogue, with few tokens.
foreach(name activations/silu_and_mul_group_fp8 attention/causal_softmax experts/softmax_router
             normalisation/add_rms_norm_token_fp8 normalisation/layer_norm quantisation/block_fp8 training/adamw
             training/cross_entropy training/swiglu_backward)
  list(APPEND programs ${PROJECT_SOURCE_DIR}/examples/catalogue/${name}.frit)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${programs})
set(examples "")
foreach(program ${programs})
  file(READ ${program} text)
  string(REPLACE "[T,7168]" "[128,384]" text "${text}")  # whole tiles
  string(REGEX REPLACE "([[,])T([],])" "\\15\\2" text "${text}")
  string(APPEND examples "${text}# End of example\n")
endforeach()
file(CONFIGURE OUTPUT examples.txt CONTENT "@examples@" @ONLY)
frit_embed(test_codegen ${CMAKE_CURRENT_BINARY_DIR}/examples.txt examples)
