# A project of its own. TORCH_ROOT is an unpacked libtorch, or the folder of Python's torch package.
cmake_minimum_required(VERSION 3.22)
project(uses_frit_and_torch LANGUAGES CXX)

find_package(frit 0.1 REQUIRED)
add_executable(from_libtorch from_libtorch.cpp)
target_link_libraries(from_libtorch PRIVATE frit::frit)

# find_package(Torch) does the rest too, but for a CUDA build of PyTorch it insists on nvcc.
target_include_directories(from_libtorch SYSTEM PRIVATE ${TORCH_ROOT}/include)
target_link_libraries(from_libtorch PRIVATE ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(EXISTS ${TORCH_ROOT}/lib/libc10_cuda.so AND CUDA_INCLUDE_DIR)
  target_include_directories(from_libtorch SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  # Nothing here names a symbol of torch_cuda: loading it registers the CUDA operators.
  target_link_options(from_libtorch PRIVATE LINKER:--no-as-needed)
  target_link_libraries(from_libtorch PRIVATE ${TORCH_ROOT}/lib/libc10_cuda.so ${TORCH_ROOT}/lib/libtorch_cuda.so)
endif()
