#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

// The part of the CUDA Driver API that frit uses, with the signatures of CUDA 12.0. Each function returns a CUresult,
// and every handle is a void*.
struct Driver {
  // Each is opened and initialised on first use, and is a system Error where that fails.
  static const Driver& cuda();
  static const Driver& simulator();
  static Driver open(const std::string& library);

  // Throws a system Error that says what `action` ran into.
  void check(int result, std::string_view action) const {
    if (result != 0) fail(result, action);
  }
  [[noreturn]] void fail(int result, std::string_view action) const;
  // Throws a system Error in a child that was forked after the driver started.
  void check_process(std::string_view action) const;
  std::string describe(int result) const;
  std::string version_text() const;  // "13.0"

  std::string path;
  int version = 0;  // 13000
  int device_count = 0;
  int process = 0;  // the one that initialised it
  // Whether tensors may be in ordinary host memory, to be mapped around each launch.
  bool maps_host_memory = false;

  int (*get_error_name)(int, const char**);
  int (*get_error_string)(int, const char**);
  int (*device_get)(int*, int);
  int (*device_get_name)(char*, int, int);
  int (*device_get_attribute)(int*, int, int);
  int (*device_total_memory)(std::size_t*, int);
  int (*primary_context_retain)(void**, int);
  int (*context_get_current)(void**);
  int (*context_get_device)(int*);
  int (*context_push)(void*);
  int (*context_pop)(void**);
  int (*stream_get_context)(void*, void**);
  int (*stream_synchronize)(void*);
  int (*exchange_capture_mode)(int*);
  int (*library_load)(void**, const void*, int*, void**, unsigned, int*, void**, unsigned);
  int (*library_unload)(void*);
  int (*library_get_kernel)(void**, void*, const char*);
  int (*kernel_get_function)(void**, void*);
  int (*kernel_set_attribute)(int, int, void*, int);
  int (*launch_kernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                       void**);
  int (*launch_kernel_ex)(const void*, void*, void**, void**);
  int (*max_active_clusters)(int*, void*, const void*);
  int (*allocate)(void**, std::size_t);
  int (*free)(void*);
  int (*allocate_async)(void**, std::size_t, void*);
  int (*free_async)(void*, void*);
  int (*copy_to_device)(void*, const void*, std::size_t);
  int (*copy_to_host)(void*, const void*, std::size_t);
  int (*copy_on_device_async)(void*, const void*, std::size_t, void*);
  int (*pointer_get_attribute)(void*, int, const void*);
  int (*event_create)(void**, unsigned);
  int (*event_record)(void*, void*);
  int (*event_synchronize)(void*);
  int (*event_elapsed_time)(float*, void*, void*);
  int (*event_destroy)(void*);
  // Null if the driver lacks it.
  int (*encode_tensor_map)(void*, int, unsigned, std::uint64_t, const std::uint64_t*, const std::uint64_t*,
                           const unsigned*, const unsigned*, int, int, int, int);

  // The simulator's extensions, as in tools/sim/frit_sim.h; null in a real driver.
  const char* (*sim_last_error)();
  int (*sim_map_host)(const void*, std::size_t, int);
  int (*sim_unmap_host)(const void*, std::size_t, int);
  int (*sim_traffic)(const void*, std::uint64_t*, std::uint64_t*);
  std::uint64_t (*sim_matrix_multiplies)();
};

}  // namespace frit
