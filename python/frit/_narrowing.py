"""What a narrow float type does to a model's weights, and the narrowed checkpoint."""

import dataclasses
import importlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from frit import _native
from frit._results import Error

Path = str | os.PathLike[str]

# The other floats of ml_dtypes that take a byte for each element are read as float32, which holds them exactly.
_BYTE_FLOATS = {"float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"}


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


def _row(fields: dict[str, Any]) -> TensorAudit:
    # JSON has no infinity, and holds null in its place.
    infinite: dict[str, Any] = {key: float("inf") for key, value in fields.items() if value is None}
    return TensorAudit(**(fields | infinite))


class Audit:
    """`tensors` has a row for each float tensor, worst first. Printing it gives the table."""

    def __init__(self, native: _native.Audit) -> None:
        self._native = native
        self.tensors = tuple(_row(fields) for fields in json.loads(native.json())["tensors"])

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
        if not path.lower().endswith(".onnx"):
            return Audit(_native.audit_paths([os.fsencode(path)], to))
        named = _onnx_weights(_load_onnx(path), os.path.dirname(path))
    elif isinstance(model, Mapping):
        named = model.items()
    elif type(model).__name__ == "ModelProto":
        named = _onnx_weights(model, "")
    else:
        raise TypeError(f"audit takes a path, a state dict or an ONNX model, not {type(model).__name__}")
    rows = []
    for name, array in named:
        if isinstance(array, Mapping):
            raise Error(f"'{name}' is itself a mapping; pass the one that holds the tensors")
        if isinstance(array, list | tuple):
            raise Error(f"'{name}' is a {type(array).__name__}, not a tensor; convert it, or leave it out")
        dtype = getattr(array, "dtype", "")
        type_name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
        if "float" not in type_name:
            continue
        try:
            data = _host_bytes(array, type_name)
        except (RuntimeError, TypeError) as error:
            raise Error(f"cannot read '{name}': {error}") from error
        rows.append(_native.audit_bytes(str(name), *data, to))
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
    done = _native.convert(os.fsencode(path), to, os.fsencode(output_path), scaling, underflow, saturate, patterns)
    if done.overflow and scaling == "none" and not saturate:
        warnings.warn(f"{done.overflow} values overflowed {to}; frit.audit shows where", RuntimeWarning, stacklevel=2)
    return done.kept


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


def _onnx() -> Any:
    try:
        return importlib.import_module("onnx")
    except ImportError:
        raise Error("reading an ONNX model needs the onnx package; install it", "system") from None


def _load_onnx(path: str) -> Any:
    onnx = _onnx()
    try:
        model = onnx.load(path, load_external_data=False)
    except (OSError, importlib.import_module("google.protobuf.message").DecodeError) as error:
        raise Error(f"cannot read {path}: {error}") from error
    if not model.HasField("graph"):
        raise Error(f"{path} is not an ONNX model: it has no graph")
    return model


def _onnx_weights(model: Any, folder: str) -> Iterator[tuple[str, Any]]:
    """Initializers and constants, those of subgraphs and functions too, one at a time."""
    onnx = _onnx()

    def load(value: Any) -> Any:
        if isinstance(value, onnx.SparseTensorProto):
            value = value.values
        if not isinstance(value, onnx.TensorProto):
            return importlib.import_module("numpy").array(value, "float32")
        copy = onnx.TensorProto()  # external data is read into it, and goes with it
        copy.CopyFrom(value)
        try:
            return onnx.numpy_helper.to_array(copy, folder)
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot read '{value.name}': {error}") from error

    def of_nodes(nodes: Any) -> Iterator[tuple[str, Any]]:
        for node in nodes:
            for attribute in node.attribute:
                is_value = attribute.name in ("value", "sparse_value", "value_float", "value_floats")
                if node.op_type == "Constant" and is_value and not attribute.ref_attr_name:
                    yield node.output[0], load(onnx.helper.get_attribute_value(attribute))
                if attribute.HasField("g"):
                    yield from of_graph(attribute.g)

    def of_graph(graph: Any) -> Iterator[tuple[str, Any]]:
        for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
            yield tensor.name, load(tensor)
        yield from of_nodes(graph.node)

    yield from of_graph(model.graph)
    for function in model.functions:
        yield from of_nodes(function.node)
