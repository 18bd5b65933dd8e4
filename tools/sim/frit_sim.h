// What libfrit_sim.so exports besides the CUDA Driver API. See docs/simulator.md.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// This thread's last fault in words: kind, kernel, PTX line, block, thread and address. Empty before the first.
const char* fritSimLastError(void);

// Lets kernels touch exactly these bytes of ordinary host memory. Mappings may overlap or repeat; each is undone by
// one call with the same arguments. Both return a CUresult.
int fritSimMapHost(const void* base, size_t bytes, int writable);
int fritSimUnmapHost(const void* base, size_t bytes, int writable);

// Totals over the launches of the calling thread.
struct FritSimCounters {
  uint64_t launches;
  uint64_t warp_instructions;
  uint64_t thread_instructions;
  uint64_t sectors_loaded;
  uint64_t sectors_stored;
  uint64_t bank_conflicts;
  uint64_t barriers;
  uint64_t shuffles;
  uint64_t local_accesses;
  uint64_t matrix_multiplies;
};
void fritSimCounters(struct FritSimCounters* counters);
void fritSimResetCounters(void);
// That one counter, for a caller that does not have this header.
uint64_t fritSimMatrixMultiplies(void);

// For the allocation or mapping that holds `base`: the bytes of the distinct 32-byte sectors that each warp-wide access
// touched, summed. Returns a CUresult.
int fritSimTraffic(const void* base, uint64_t* loaded_bytes, uint64_t* stored_bytes);

#ifdef __cplusplus
}
#endif
