"""The audit and the conversion of an ONNX model."""

import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from frit import _native
from frit._extras import require
from frit._onnx_files import DataReader, files_of, load_model, writing
from frit._onnx_graph import Graph, Value, constant_of
from frit._onnx_precision import Precision, audit_constants
from frit._onnx_rewrite import ELEMENT_TYPES, Rewriter
from frit._results import Error
from frit._tensor_audit import Row, audit_arrays

_FIRST_OPSET = {"f16": 6, "bf16": 13}  # whose Cast takes the type


@dataclasses.dataclass(frozen=True)
class Converted:
    narrowed: int
    kept: dict[str, str]
    narrow_nodes: int
    wide_nodes: list[str]  # the reason for each


def audit_onnx(model: Any, to: str, samples: Sequence[Any]) -> _native.Audit:
    """`model` is a path or a ModelProto."""
    to, path = _native.target_name(to), model if isinstance(model, str) else None
    graph = Graph(load_model(path) if path else model)
    reader = DataReader(os.path.dirname(path or ""))
    activations = _activations(graph, reader, to, samples)
    constants = audit_constants(graph, reader, to)
    unused = ((node.output[0], constant_of(node)) for f in graph.uncalled_functions for node in f.node if node.output)
    rows = [*constants.values(), *activations.values()]
    rows += audit_arrays(((name, reader.array(tensor)) for name, tensor in unused if tensor is not None), to)

    precision = Precision(graph, reader, to, constants, {})
    lines = _first_overflows(activations, precision)
    if not samples:
        lines.append("Activations were not checked, and most overflows are there: give sample inputs with --inputs.")
    obstacle = _obstacle(graph, to)
    if not obstacle and len(precision.wide_constants) == len(precision.constants):
        obstacle = f"there is no f32 weight that {to} would suit"
    if obstacle:
        return _native.gather_audits(rows, to, "\n".join([*lines, f"frit cannot convert it: {obstacle}."]), [])
    is_harmed = any(row.verdict != "harmless" for row in rows)
    lines.append("Convert it, which keeps those wide:" if is_harmed else "Nothing found stands in the way. Convert it:")
    return _native.gather_audits(rows, to, "\n".join(lines), [_command(path, to, samples)])


def convert_onnx(
    path: str, to: str, output: str, *, underflow: str, saturate: bool, keep: Sequence[str], samples: Sequence[Any]
) -> Converted:
    to = _native.target_name(to)
    cast = _native.Cast(to, underflow, saturate)
    graph, reader = Graph(load_model(path)), DataReader(os.path.dirname(path))
    if obstacle := _obstacle(graph, to):
        raise Error(f"cannot convert {path}: {obstacle}")
    with writing(graph.model, output, files_of(path, graph.model)) as writer:
        activations = _activations(graph, reader, to, samples)
        constants = audit_constants(graph, reader, to)
        for row in constants.values():
            if saturate if row.overflow else underflow == "clamp" and row.reason == "it underflows":
                row.verdict = "harmless"  # the caller asked for it to be clamped
        precision = Precision(graph, reader, to, constants, activations, keep)
        rewriter = Rewriter(graph, precision, to)
        rewriter.write_tensors(reader, writer, cast)
        rewriter.write_nodes()
    return Converted(
        narrowed=len(precision.constants) - len(precision.wide_constants),
        kept={value.name: reason for value, reason in precision.wide_constants.items()},
        narrow_nodes=len(precision.nodes) - len(precision.wide_nodes),
        wide_nodes=list(precision.wide_nodes.values()),
    )


def _obstacle(graph: Graph, to: str) -> str:
    if to not in ELEMENT_TYPES:
        return f"an ONNX model converts to f16 or bf16, not to {to}"
    if (opset := graph.opsets.get("", 0)) < _FIRST_OPSET[to]:
        return f"{to} needs opset {_FIRST_OPSET[to]}, and it has {opset}; onnx.version_converter raises that"
    return ""


def _activations(graph: Graph, reader: DataReader, to: str, samples: Sequence[Any]) -> dict[Value, Row]:
    if not samples:
        return {}
    require("onnxruntime", "running a model on sample inputs")
    from frit._onnx_activations import audit_activations

    return audit_activations(graph, reader, to, samples)


def _first_overflows(activations: Mapping[Value, Row], unsampled: Precision) -> list[str]:
    """A mask or a norm's squares may overflow first, and would hide the overflow that only the samples reveal."""

    def describe(value: Value) -> str:
        place = value.producer.label if value.producer else f"the input '{value.name}'"
        return f"{_native.printable(place)}, which reaches {activations[value].largest:.1e}"

    overflowing = [value for value, row in activations.items() if row.overflow]
    if not overflowing:
        return ["No node overflows on the samples."] if activations else []
    lines = [f"The first node to overflow is {describe(overflowing[0])}."]
    foreseen = {v: unsampled.wide_nodes[v.producer] for v in overflowing if v.producer in unsampled.wide_nodes}
    if overflowing[0] in foreseen:
        other = next((value for value in overflowing if value not in foreseen), None)
        rest = f"The first that only the samples reveal is {describe(other)}." if other else "So do all the others."
        lines.append(f"It stays wide in any case, because {foreseen[overflowing[0]]}. {rest}")
    return lines


def _command(path: str | None, to: str, samples: Sequence[Any]) -> bytes:
    """For a shell or, if something was given in memory, for Python."""
    stem = Path(path or "model").stem
    names = (f"{stem}-{to}{f'-{n}' if n > 1 else ''}.onnx" for n in itertools.count(1))
    output = next(name for name in names if not os.path.lexists(name))
    if not path or not all(isinstance(sample, str | os.PathLike) for sample in samples):
        source = repr(path) if path else "saved_path"
        return f"frit.convert({source}, {to!r}, {output!r}{', inputs=inputs' if samples else ''})".encode()
    words = [b"frit convert", _native.shell_path(os.fsencode(path)), b"--to", to.encode()]
    for sample in samples:
        words += [b"--inputs", _native.shell_path(os.fsencode(sample))]
    return b" ".join([*words, b"-o", _native.shell_path(os.fsencode(output))])
