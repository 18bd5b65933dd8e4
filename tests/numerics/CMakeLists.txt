foreach(name casts division functions)
  frit_test(${name} SOURCES ${name}_test.cpp USES frit_harness frit_oracle)
endforeach()
