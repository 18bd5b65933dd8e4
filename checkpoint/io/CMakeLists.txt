frit_library(io SOURCES draft.cpp file.cpp npy.cpp safetensors.cpp tensor.cpp USES frit_support)
