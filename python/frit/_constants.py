"""Compile-time arguments: None, types, strings and tuples."""

import math
import numbers
import sys
from typing import Any

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64"}


def type_name(value: object) -> str | None:
    """The name of an element type of PyTorch, NumPy, JAX or Python; None for any other object."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.").removesuffix("_x2")
    if isinstance(value, type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    if numpy is None:
        return None
    if isinstance(value, type) and issubclass(value, numpy.generic):
        return str(value.__name__)
    # JAX's types are classes that have a dtype.
    dtype = getattr(value, "dtype", None) if isinstance(value, type) else value
    return str(dtype.name) if isinstance(dtype, numpy.dtype) else None


def number_in_tuple(item: Any, name: str) -> int | float:
    if not isinstance(item, numbers.Real):
        raise TypeError(
            f"the tuple '{name}' may hold numbers, None, types, strings and tuples, not {type(item).__name__}; "
            "pass each array under a name of its own"
        )
    return int(item) if isinstance(item, numbers.Integral) else float(item)


def literal(value: object) -> str | None:
    """Program text for a number or a compile-time value; None for any other object."""
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        # The names `inf` and `nan` could be shadowed.
        return "(1e999 - 1e999)" if math.isnan(value) else repr(float(value)).replace("inf", "1e999")
    if isinstance(value, str):
        text = repr(str(value))
        return None if "\\" in text else text  # the language has no escapes
    if isinstance(value, tuple):
        items = [literal(item) for item in value]
        return None if None in items else f"({''.join(f'{item}, ' for item in items)})"
    return type_name(value)
