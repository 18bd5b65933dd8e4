"""Whether frit or cuBLAS does a matrix product under torch.compile."""

import hashlib
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._python_dispatch import _disable_current_modes

from frit import _native
from frit._program import Program
from frit._results import Error
from frit._torch_lowerings import text
from frit._torch_nodes import fake
from frit._torch_tracing import example

# Up to here a product is bound by reading its weights, which frit does once, with the work after it fused in.
FEW_ROWS = 16
SAMPLES = 21
_VERDICTS = {b"frit": True, b"pytorch": False}


def takes_product(node: Node, policy: str, compile: Callable[[str], Program]) -> bool:
    """`policy` is the option "products". What "tune" has found once, it and "auto" follow from then on."""
    if policy in ("frit", "pytorch"):
        return policy == "frit"
    result, operands = fake(node), [fake(each) for each in node.args[-2:]]
    if result.is_cuda and result.numel() != 0:
        key = _key(operands)
        if (verdict := _VERDICTS.get(_native.load_tuning(key))) is not None:
            return verdict
        if policy == "tune":
            verdict = _is_quicker(compile("a @ b"), operands)
            if not _native.store_tuning(key, b"frit" if verdict else b"pytorch"):
                raise Error("products='tune' keeps its results in frit's cache, which is off or cannot be written")
            return verdict
    rows = text(result.shape[0])
    return result.ndim == 2 and result.dtype.itemsize == 2 and rows.isdigit() and int(rows) <= FEW_ROWS


def _layout(tensor: Any) -> tuple[list[int], list[int]]:
    return [example(size) for size in tensor.shape], [example(stride) for stride in tensor.stride()]


def _key(operands: list[Any]) -> str:
    gpu, precision = torch.cuda.get_device_name(operands[0].device), torch.backends.cuda.matmul.fp32_precision
    facts = (_native.version, torch.__version__, gpu, precision, operands[0].dtype, *map(_layout, operands))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _is_quicker(program: Program, operands: list[Any]) -> bool:
    with _disable_current_modes(), torch.no_grad(), torch.autocast("cuda", enabled=False):
        a, b = map(_random_like, operands)
        return _time(lambda: program(a=a, b=b), a.device) < _time(lambda: a @ b, a.device)


def _random_like(tensor: Any) -> Any:
    sizes, strides = _layout(tensor)
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True))
    # The model's own random numbers must not depend on whether it was tuned.
    values = torch.randn(span, device=tensor.device, generator=torch.Generator(tensor.device))
    return values.to(tensor.dtype).as_strided(sizes, strides)


def _time(work: Callable[[], object], device: Any) -> float:
    """A fill before each call empties the L2 cache, and keeps the GPU busy while the call is queued."""
    work()
    flush = torch.empty(4 * torch.cuda.get_device_properties(device).L2_cache_size, dtype=torch.uint8, device=device)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(SAMPLES)]
    with torch.cuda.device(device):
        for start, end in pairs:
            flush.zero_()
            start.record()
            work()
            end.record()
        torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in pairs))
