frit_library(io SOURCES file.cpp folder.cpp npy.cpp safetensors.cpp tensor.cpp USES frit_support)
