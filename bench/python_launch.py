"""The host's time for one launch from Python, with PyTorch's tensors, on the driver of null_driver.cpp."""

import ctypes
import importlib
import sys
import time
import timeit

import torch

from bench.launches import build_path
from bench.suite import BLEND

CAPSULE_NAME = b"dlpack_exchange_api"
CALLS, REPEATS = 2000, 100


def pass_host_tensors_as_gpu_ones() -> None:
    """PyTorch makes no CUDA tensor without a GPU. So its DLPack table is wrapped by one that changes the device."""
    ctypes.CDLL(str(build_path("bench", "null_driver", "libcuda.so.1")))
    driver = ctypes.CDLL("libcuda.so.1")
    if not hasattr(driver, "relabel_as_gpu"):
        raise SystemExit("PyTorch has loaded the real driver; run this on a machine without one")
    unwrap, wrap = ctypes.pythonapi.PyCapsule_GetPointer, ctypes.pythonapi.PyCapsule_New
    unwrap.restype, wrap.restype, driver.relabel_as_gpu.restype = ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    table = unwrap(ctypes.py_object(torch.Tensor.__dlpack_c_exchange_api__), CAPSULE_NAME)
    relabelled = ctypes.c_void_p(driver.relabel_as_gpu(ctypes.c_void_p(table)))
    torch.Tensor.__dlpack_c_exchange_api__ = wrap(relabelled, CAPSULE_NAME, None)


def show_launch_times() -> int:
    pass_host_tensors_as_gpu_ones()
    sys.path.insert(0, str(build_path("python")))
    names = {name: torch.zeros(64, 4096, dtype=torch.bfloat16) for name in "ABmC"}
    names["blend"] = importlib.import_module("frit").compile(BLEND)
    for call in ("blend(A=A, B=B, m=m, C=C)", "blend(A=A, B=B, m=m)"):
        seconds = min(timeit.repeat(call, timer=time.thread_time, repeat=REPEATS, number=CALLS, globals=names))
        print(f"{call:28}{1e6 * seconds / CALLS:6.2f} us")
    return 0
