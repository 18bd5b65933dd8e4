frit_library(reader_targets SOURCES targets.cpp USES frit_api)
frit_test(readers SOURCES mutation_test.cpp USES frit_reader_targets)

# The `fuzz` preset instruments every library for it.
if(FRIT_LIBFUZZER)
  add_executable(fuzz_readers libfuzzer_main.cpp)
  target_link_libraries(fuzz_readers PRIVATE frit_reader_targets)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
  frit_configure(fuzz_readers)
endif()
