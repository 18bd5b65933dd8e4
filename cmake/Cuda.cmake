# Finds NVRTC and the CUDA headers, in a toolkit or else in the wheels that scripts/install-deps puts under .deps/.
# The library needs none of them to build; tests do, and programs in the build tree are pointed at the NVRTC found here.
#
#   FRIT_CUDA_ROOT          (input) the only folder to look in
#   FRIT_CUDA_INCLUDE_DIR   holds cuda.h, nvrtc.h and the headers of the narrow floats
#   FRIT_NVRTC_LIBRARY      libnvrtc.so.12 or libnvrtc.so.13
#   FRIT_NVDISASM           NVIDIA's disassembler
#
# `cmake -P cmake/Cuda.cmake` prints what it does not find: "toolkit", "nvdisasm", both or nothing.

get_filename_component(frit_deps ${CMAKE_CURRENT_LIST_DIR}/../.deps ABSOLUTE)

if(FRIT_CUDA_ROOT)
  set(frit_cuda_roots ${FRIT_CUDA_ROOT})
else()
  find_program(frit_nvcc nvcc NO_CACHE)
  if(frit_nvcc)
    file(REAL_PATH ${frit_nvcc} frit_nvcc)
    get_filename_component(frit_nvcc_root ${frit_nvcc}/../.. ABSOLUTE)
  endif()
  set(frit_cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${frit_nvcc_root} /usr/local/cuda ${frit_deps}/cuda/nvidia/cu13)
endif()

foreach(root ${frit_cuda_roots})
  file(GLOB frit_nvrtc ${root}/lib/libnvrtc.so.1[23] ${root}/lib64/libnvrtc.so.1[23])
  # cuda_fp4.h marks CUDA 12.8, the first release that can compile for every supported GPU.
  if(frit_nvrtc AND EXISTS ${root}/include/nvrtc.h AND EXISTS ${root}/include/cuda_fp4.h)
    list(GET frit_nvrtc -1 FRIT_NVRTC_LIBRARY)
    set(FRIT_CUDA_INCLUDE_DIR ${root}/include)
    break()
  endif()
endforeach()

find_program(FRIT_NVDISASM nvdisasm HINTS ${frit_deps}/nvdisasm/nvidia/cu13 ${frit_cuda_roots} PATH_SUFFIXES bin NO_CACHE)

if(CMAKE_SCRIPT_MODE_FILE)
  if(NOT FRIT_NVRTC_LIBRARY)
    message(toolkit)
  endif()
  if(NOT FRIT_NVDISASM)
    message(nvdisasm)
  endif()
elseif(FRIT_NVRTC_LIBRARY)
  message(STATUS "Found NVRTC: ${FRIT_NVRTC_LIBRARY}")
  get_filename_component(frit_nvrtc_dir ${FRIT_NVRTC_LIBRARY} DIRECTORY)
  list(APPEND CMAKE_BUILD_RPATH ${frit_nvrtc_dir})
  # DT_RPATH, unlike DT_RUNPATH, also serves NVRTC's own search for its builtins library.
  add_link_options(LINKER:--disable-new-dtags)
elseif(FRIT_BUILD_TESTS)
  message(FATAL_ERROR "The tests need NVRTC and the headers of CUDA 12.8 or newer. Run scripts/install-deps, "
                      "or set FRIT_CUDA_ROOT, or set FRIT_BUILD_TESTS=OFF.")
endif()
