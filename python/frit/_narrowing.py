"""What a narrow float type does to a model's weights, and the narrowed checkpoint."""

import dataclasses
import importlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from frit import _native
from frit._results import Error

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


class Audit:
    """`tensors` has a row for each float tensor, worst first. Printing it gives the table."""

    def __init__(self, native: _native.Audit) -> None:
        self._native = native
        rows = json.loads(native.json())["tensors"]
        # JSON has no infinity, and holds null in its place.
        self.tensors = tuple(
            TensorAudit(**{key: float("inf") if value is None else value for key, value in row.items()}) for row in rows
        )

    def __repr__(self) -> str:
        return self._native.table()

    def html(self) -> str:
        """One page that loads nothing else."""
        return self._native.html()


def audit(model: Path | Mapping[str, Any] | Any, to: str) -> Audit:
    """Audits a checkpoint or ONNX file, an `onnx.ModelProto`, or a mapping from names to PyTorch or NumPy arrays."""
    named: Iterable[tuple[str, Any]]
    if isinstance(model, str | os.PathLike):
        path = os.fspath(model)
        if not path.endswith(".onnx"):
            return Audit(_native.audit_paths([os.fsencode(path)], to))
        named = _onnx_weights(_onnx().load(path, load_external_data=False).graph, os.path.dirname(path))
    elif isinstance(model, Mapping):
        named = model.items()
    elif type(model).__name__ == "ModelProto":
        named = _onnx_weights(model.graph, "")
    else:
        raise TypeError(f"audit takes a path, a state dict or an ONNX model, not {type(model).__name__}")
    rows = []
    for name, array in named:
        if isinstance(array, Mapping):
            raise Error(f"'{name}' is itself a mapping; pass the one that holds the tensors")
        type_name = str(getattr(getattr(array, "dtype", ""), "name", getattr(array, "dtype", ""))).removeprefix(
            "torch."
        )
        if "float" in type_name:
            rows.append(_native.audit_bytes(str(name), *_host_bytes(array, type_name), to))
    return Audit(_native.gather_audits(rows, to))


def convert(
    path: Path,
    to: str,
    output_path: Path,
    *,
    scaling: Literal["none", "tensor", "token", "group", "tile", "mx", "nvfp4"] = "none",
    underflow: Literal["gradual", "flush", "clamp"] = "gradual",
    saturate: bool = False,
    keep: str | Iterable[str] = (),
) -> dict[str, str]:
    """Writes the narrowed checkpoint. Returns each float tensor that was left as it is, and why."""
    patterns = [keep] if isinstance(keep, str) else list(keep)
    return _native.convert(os.fsencode(path), to, os.fsencode(output_path), scaling, underflow, saturate, patterns)


def _host_bytes(array: Any, type_name: str) -> tuple[Any, str]:
    """The elements as one axis of uint8, and the type that those hold."""
    if hasattr(array, "detach"):
        flat = array.detach().cpu().resolve_neg().contiguous().reshape(-1)
        packed = flat.as_strided(flat.shape, (1,)).view(importlib.import_module("torch").uint8)
        return packed, "e2m1" if type_name.startswith("float4") else type_name
    numpy = importlib.import_module("numpy")
    if type_name.startswith(("float4", "float6")):  # these take a byte each
        array, type_name = array.astype("float32"), "float32"
    return numpy.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view("uint8"), type_name


def _onnx() -> Any:
    try:
        return importlib.import_module("onnx")
    except ImportError:
        raise Error("reading an ONNX model needs the onnx package; install it", "system") from None


def _onnx_weights(graph: Any, folder: str) -> Iterator[tuple[str, Any]]:
    """Initializers and constants, those of subgraphs too, one at a time."""

    def load(tensor: Any) -> Any:
        copy = _onnx().TensorProto()  # external data is read into it, and goes with it
        copy.CopyFrom(tensor)
        return _onnx().numpy_helper.to_array(copy, folder)

    for tensor in graph.initializer:
        yield tensor.name, load(tensor)
    for node in graph.node:
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.HasField("t"):
                yield node.output[0], load(attribute.t)
            if attribute.HasField("g"):
                yield from _onnx_weights(attribute.g, folder)
