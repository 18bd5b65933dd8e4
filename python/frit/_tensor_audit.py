"""The audit of one array in memory."""

import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from frit import _native
from frit._results import Error

Row = _native.TensorAudit

# The other floats of ml_dtypes that take a byte for each element are read as float32, which holds them exactly.
_BYTE_FLOATS = {"float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"}

# Samples are not the worst case, so an activation needs this much room to grow.
_HEADROOM = 2


def audit_array(name: str, array: Any, to: str) -> Row | None:
    """Of a PyTorch or NumPy array. None unless it holds floats."""
    dtype = getattr(array, "dtype", "")
    type_name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if "float" not in type_name:
        return None
    try:
        data, held = _host_bytes(array, type_name)
    except (RuntimeError, TypeError) as error:
        raise Error(f"cannot read '{name}': {error}") from error
    shape = [*array.shape, 2] if held == "e2m1" else list(array.shape)
    return _native.audit_bytes(name, data, held, shape, to)


def audit_arrays(named: Iterable[tuple[str, Any]], to: str) -> Iterator[Row]:
    for name, array in named:
        if isinstance(array, Mapping):
            raise Error(f"'{name}' is itself a mapping; pass the one that holds the tensors")
        if isinstance(array, list | tuple):
            raise Error(f"'{name}' is a {type(array).__name__}, not a tensor; convert it, or leave it out")
        if row := audit_array(str(name), array, to):
            yield row


def safe_magnitude(to: str) -> float:
    """The most that a sampled activation may reach and stay narrow."""
    return _native.float_limits(to)[0] / _HEADROOM


def is_too_small(row: Row, to: str) -> bool:
    """Whether the tensor as a whole, and not just its least values, loses more than rounding takes."""
    return not row.overflow and bool(row.error > 2.0 ** -(_native.float_limits(to)[1] + 1))


def audit_activation(name: str, array: Any, to: str) -> Row | None:
    """As audit_array. A share that underflows is no harm here: most of a softmax does."""
    row = audit_array(name, array, to)
    if row is None:
        return None
    if row.overflow:
        row.reason = "it overflows"
    elif row.largest > safe_magnitude(to):
        row.reason = "it comes close to overflow"
    else:
        row.reason = "it underflows" if row.underflow and is_too_small(row, to) else ""
    row.role, row.verdict = "activation", "keep_wider" if row.reason else "harmless"
    return row


def worse(row: Row, earlier: Row | None) -> Row:
    """Of two audits of one activation."""
    return max(earlier or row, row, key=lambda each: (each.verdict != "harmless", each.largest))


def _host_bytes(array: Any, type_name: str) -> tuple[Any, str]:
    """The elements as one axis of uint8, and the type that those hold."""
    if hasattr(array, "detach"):
        flat = array.detach().cpu().to_dense().resolve_neg().contiguous().reshape(-1)
        packed = flat.as_strided(flat.shape, (1,)).view(importlib.import_module("torch").uint8)
        return packed, "e2m1" if type_name.startswith("float4") else type_name
    numpy = importlib.import_module("numpy")
    if array.dtype.itemsize == 1 and type_name not in _BYTE_FLOATS:
        array, type_name = array.astype("float32"), "float32"
    return numpy.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view("uint8"), type_name
