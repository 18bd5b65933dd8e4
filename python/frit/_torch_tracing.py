"""PyTorch's tensors and symbols, in the form that _native.trace takes."""

from typing import Any

import torch

from frit._constants import type_name
from frit._results import Error


def example(value: Any) -> Any:
    """A symbol's value in the call being traced, read with no guard; None if it depends on data."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def traced(value: Any) -> tuple[Any, ...]:
    if value is None or isinstance(value, str | tuple) or type_name(value):
        return (value,)
    if not isinstance(value, torch.Tensor):
        if not isinstance(example(value), bool | int | float):
            raise Error(f"an operator's arguments are tensors, and numbers that do not depend on data, not {value!r}")
        return value, example(value)
    sizes, type = list(value.shape), str(value.dtype).removeprefix("torch.")
    if type == "float4_e2m1fn_x2":
        sizes, type = [*sizes[:-1], 2 * sizes[-1]] if sizes else [2], "e2m1"
    return sizes, [example(size) for size in sizes], type
