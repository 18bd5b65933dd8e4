frit_test(simplify SOURCES simplify_test.cpp USES frit_compiler frit_oracle)
frit_test(compiler
  SOURCES config_test.cpp guards_test.cpp kernel_ir_test.cpp layout_test.cpp partition_test.cpp planned.cpp
  USES frit_api)
