/* frit for C, and for any language that can call C. See docs/integration.md.
 *
 * The ABI is stable: no function, number or struct here will change, except that frit_options may gain members at its
 * end. Any thread may call any function. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FRIT_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

typedef int32_t frit_status;
enum {
  FRIT_OK = 0,
  FRIT_ERROR_INPUT = 1,   /* a fault in the program, its arguments or a file */
  FRIT_ERROR_SYSTEM = 2,  /* the driver, the GPU, NVRTC or the operating system */
  FRIT_ERROR_INTERNAL = 3 /* a bug in frit */
};

/* Why this thread's last failed call failed; "" before the first. The text lasts until its next failure. */
FRIT_C_API const char* frit_last_error(void);

typedef int32_t frit_dtype;
enum {
  FRIT_F64 = 0,
  FRIT_F32 = 1,
  FRIT_F16 = 2,
  FRIT_BF16 = 3,
  FRIT_E4M3 = 4,
  FRIT_E5M2 = 5,
  FRIT_E4M3FNUZ = 6,
  FRIT_E5M2FNUZ = 7,
  FRIT_E2M1 = 8,
  FRIT_E8M0 = 9,
  FRIT_BOOL = 10,
  FRIT_I8 = 11,
  FRIT_I16 = 12,
  FRIT_I32 = 13,
  FRIT_I64 = 14,
  FRIT_U8 = 15,
  FRIT_U16 = 16,
  FRIT_U32 = 17,
  FRIT_U64 = 18
};

/* Kernels compiled ahead of time. Loading copies what it needs, and a kernel does not need its bundle to stay. */
typedef struct frit_bundle frit_bundle;

FRIT_C_API frit_status frit_bundle_from_file(const char* path, frit_bundle** bundle);
FRIT_C_API frit_status frit_bundle_from_memory(const void* data, size_t size, frit_bundle** bundle);
FRIT_C_API void frit_bundle_destroy(frit_bundle* bundle); /* null is allowed */

enum {
  FRIT_FAST = 1,            /* allows contraction, reciprocals and approximate functions */
  FRIT_BATCH_INVARIANT = 2, /* a row's bits do not depend on how many rows there are */
  FRIT_DENSE_ONLY = 4       /* code only for contiguous, aligned tensors under 2^31 elements */
};

/* Set struct_size to sizeof(frit_options). Zero is the default of every other member. */
typedef struct frit_options {
  size_t struct_size;
  const char* device; /* "cuda" (the default), "cuda:1", "sim", "sim:sm_80" or "ref" */
  uint64_t flags;
  frit_bundle* const* bundles; /* searched before anything is compiled */
  size_t bundle_count;
} frit_options;

/* A program compiled for one signature and loaded on one device. */
typedef struct frit_kernel frit_kernel;

/* Each entry of the signature is like "x=bf16[?,4096]", "eps=float" or "k=8". One for a compile-time argument, such as
 * "bias=None", makes no parameter. The options may be null. */
FRIT_C_API frit_status frit_compile(const char* program, const char* const* signature, size_t count,
                                    const frit_options* options, frit_kernel** kernel);
FRIT_C_API void frit_kernel_destroy(frit_kernel* kernel); /* null is allowed */

enum { FRIT_ROLE_SCALAR = 0, FRIT_ROLE_INPUT = 1, FRIT_ROLE_OUTPUT = 2, FRIT_ROLE_UPDATED = 3 };

typedef struct frit_parameter {
  const char* name; /* lasts as long as the kernel */
  int32_t role;
  frit_dtype type;
  int32_t rank;
} frit_parameter;

/* The inputs by first appearance in the program, then the outputs. Arguments come in this order. */
FRIT_C_API frit_status frit_kernel_parameters(const frit_kernel* kernel, const frit_parameter** parameters,
                                              size_t* count);

enum { FRIT_SCALAR = -1 };

/* A tensor on the kernel's device, or a scalar in host memory. Nothing in it is kept after the call. */
typedef struct frit_argument {
  const void* data;       /* the element whose indices are all 0; for a scalar a double, an int64_t or a bool */
  frit_dtype type;        /* for a scalar FRIT_F64, FRIT_I64 or FRIT_BOOL */
  int32_t rank;           /* or FRIT_SCALAR */
  const int64_t* shape;   /* `rank` sizes */
  const int64_t* strides; /* in elements; null for row-major */
} frit_argument;

/* Writes the sizes of the output at place `parameter`, as many as its rank. Only the inputs need be among the
 * arguments, and their tensors need no data. */
FRIT_C_API frit_status frit_kernel_output_shape(const frit_kernel* kernel, const frit_argument* arguments, size_t count,
                                                size_t parameter, int64_t* shape);

/* The workspace that a launch needs. Null data stands for aligned data, and outputs left off for contiguous ones. */
FRIT_C_API frit_status frit_kernel_workspace_bytes(const frit_kernel* kernel, const frit_argument* arguments,
                                                   size_t count, size_t* bytes);

/* Queues the work on a cudaStream_t or CUstream. It never compiles, allocates on the device or waits, so a CUDA graph
 * can capture it. The workspace is device memory aligned to 16 bytes, or null if none is needed. */
FRIT_C_API frit_status frit_kernel_launch(const frit_kernel* kernel, const frit_argument* arguments, size_t count,
                                          void* stream, void* workspace, size_t workspace_bytes);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
