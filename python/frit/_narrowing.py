"""What a narrow float type does to a model, and the narrowed model."""

import dataclasses
import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from frit import _native
from frit._extras import require
from frit._results import Error
from frit._tensor_audit import audit_arrays

Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class TensorAudit:
    """One row of an audit. docs/narrowing.md defines the fields."""

    name: str
    file: str
    type: str
    count: int
    zero: int
    subnormal: int
    underflow: int
    overflow: int
    nonfinite: int
    smallest: float
    largest: float
    error: float
    scale_log2: int
    scaled_error: float
    verdict: Literal["harmless", "needs_scale", "keep_wider"]
    role: Literal["weight", "vector", "constant", "activation"] = "weight"
    reason: str = ""


def _row(fields: dict[str, Any]) -> TensorAudit:
    # JSON has no infinity, and holds null in its place.
    infinite: dict[str, Any] = {key: float("inf") for key, value in fields.items() if value is None}
    return TensorAudit(**(fields | infinite))


class Audit:
    """`tensors` has a row for each float tensor, worst first. Printing it gives the table and the advice."""

    def __init__(self, native: _native.Audit) -> None:
        self._native = native
        self.tensors = tuple(_row(fields) for fields in json.loads(native.json())["tensors"])

    def __repr__(self) -> str:
        return self._native.brief()

    def html(self) -> str:
        """One page that loads nothing else."""
        return self._native.html()


def audit(model: Path | Mapping[str, Any] | Any, to: str, *, inputs: Any = None) -> Audit:
    """Audits a checkpoint or ONNX file, an `onnx.ModelProto`, a `torch.nn.Module`, or a mapping from names to arrays.

    With `inputs`, one sample or a list of them, an ONNX model or a module is run and its activations are audited too.
    """
    samples = _samples(inputs)
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    if is_onnx_path(model) or type(model).__name__ == "ModelProto":
        require_onnx()
        from frit._onnx_narrowing import audit_onnx

        return Audit(audit_onnx(model, to, samples))
    if _is_module(model):
        from frit._module_narrowing import audit_module

        return Audit(audit_module(model, to, samples))
    if not isinstance(model, str | Mapping):
        raise TypeError(f"audit takes a path, a state dict, a module or an ONNX model, not {type(model).__name__}")
    _check_no_samples(samples)
    if isinstance(model, str):
        return Audit(_native.audit_paths([os.fsencode(model)], to))
    rows = list(audit_arrays(model.items(), to))
    advice = "Keep those wide: frit.convert takes their names as keep=." if any(row.reason for row in rows) else ""
    return Audit(_native.gather_audits(rows, to, advice, []))


def convert(
    path: Path | Any,
    to: str,
    output_path: Path | None = None,
    *,
    scaling: Literal["none", "tensor", "token", "group", "tile", "mx", "nvfp4"] = "none",
    underflow: Literal["gradual", "flush", "clamp"] = "gradual",
    saturate: bool = False,
    keep: str | Iterable[str] = (),
    inputs: Any = None,
) -> dict[str, str]:
    """Writes the narrowed model, or narrows a `torch.nn.Module` in place.

    With `inputs`, as for `audit`, what overflows on them stays wide. Returns each float tensor that was left as it is,
    and why.
    """
    patterns, samples = [keep] if isinstance(keep, str) else list(keep), _samples(inputs)
    if _is_module(path):
        from frit._module_narrowing import convert_module

        check_no_scaling(scaling, "a module")
        if output_path is not None or underflow != "gradual" or saturate:
            raise Error("a module is converted in place, and takes no output_path, underflow or saturate")
        return convert_module(path, to, patterns, samples)
    if output_path is None:
        raise TypeError("convert needs an output_path, unless it is given a torch.nn.Module")
    source, output = os.fsdecode(path), os.fsdecode(output_path)
    if is_onnx_path(source):
        require_onnx()
        from frit._onnx_narrowing import convert_onnx

        check_no_scaling(scaling, "an ONNX model")
        return convert_onnx(
            source, to, output, underflow=underflow, saturate=saturate, keep=patterns, samples=samples
        ).kept
    _check_no_samples(samples)
    done = _native.convert(os.fsencode(source), to, os.fsencode(output), scaling, underflow, saturate, patterns)
    if done.overflow and scaling == "none" and not saturate:
        warnings.warn(f"{done.overflow} values overflowed {to}; frit.audit shows where", RuntimeWarning, stacklevel=2)
    return done.kept


def is_onnx_path(model: object) -> bool:
    return isinstance(model, str) and model.lower().endswith(".onnx")


def require_onnx() -> None:
    require("onnx", "reading an ONNX model")


def check_no_scaling(scaling: str, what: str) -> None:
    if scaling != "none":
        raise Error(f"{what} takes no scaling, since nothing in it would apply the scales")


def _is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _samples(inputs: Any) -> list[Any]:
    return [] if inputs is None else inputs if isinstance(inputs, list) else [inputs]


def _check_no_samples(samples: list[Any]) -> None:
    if samples:
        raise Error("inputs need something to run: an ONNX model or a torch.nn.Module, not weights alone")
