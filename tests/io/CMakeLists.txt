frit_test(io SOURCES io_test.cpp USES frit_io)
