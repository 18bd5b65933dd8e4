"""The H100 SXM that time floors are worked out for."""

import math

from bench.launches import Launch

# From NVIDIA's data sheet and programming guide.
MULTIPROCESSORS = 132
CYCLES_PER_US = 1755
ISSUES_PER_CYCLE = 4  # warp-instructions, on one multiprocessor
SPECIAL_THREADS_PER_CYCLE = 16
FMA_THREADS_PER_CYCLE = 128  # in f32; half as many in f64
TENSOR_FLOP_PER_US = 989e6  # for 16-bit types; twice that for 8-bit ones
SECTOR_BYTES = 32
BLOCK_SHARED_BYTES = 227 * 1024
CLUSTER_BLOCKS = 8  # the most that is portable

# Assumed. `python3 -m bench probe` measures each on a GPU.
LAUNCH_US = 2.0
MEMORY_BYTES_PER_US = 3.0e6
USABLE_L2_BYTES = 25_000_000
FULL_RATE_BYTES_IN_FLIGHT = 32 * 1024  # on each multiprocessor
MULTIPROCESSOR_BYTES_PER_CYCLE = 64
MMA_SYNC_SHARE = 0.63  # of the tensor cores' rate


def blocks_that_fit(launch: Launch) -> int:
    """On one multiprocessor."""
    warps = math.ceil(launch.threads / 32)
    by_registers = 4 * (16384 // (math.ceil(launch.registers / 8) * 256)) // warps
    by_shared_memory = (BLOCK_SHARED_BYTES + 1024) // (launch.shared_bytes + 1024)
    return min(32, 64 // warps, by_registers, by_shared_memory)
