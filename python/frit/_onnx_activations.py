"""Runs an ONNX graph on sample inputs, and audits each value that it computes.

The graph goes to ONNX Runtime a few nodes at a time. Asking one run for every value would hold them all in memory.
"""

import math
import os
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime

from frit._onnx_files import DataReader, embed, is_external, tensors_in
from frit._onnx_graph import FLOAT, Graph, Node, Scope, Value
from frit._results import Error
from frit._tensor_audit import Row, audit_activation, worse

_NODES_AT_A_TIME = 32
_LARGEST_EMBEDDED = 1024  # elements; a larger weight is fed, which spares a copy and the 2 GB limit of a message

Arrays = dict[Value, Any]


def audit_activations(graph: Graph, reader: DataReader, to: str, samples: Iterable[Any]) -> dict[Value, Row]:
    """Each value's worst audit, in the order in which the values were first computed."""
    runner = _Runner(graph, reader, to)
    for feed in [_feed_of(graph.main, sample) for sample in samples]:
        for value, array in feed.items():
            runner.observe(value, array)
        runner.run(graph.main, feed)
    return runner.rows


def _read_sample(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file; write one with numpy.savez(path, NAME=array, ...)")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise Error(f"cannot read {path}: {error}") from error


def _feed_of(main: Scope, sample: Any) -> Arrays:
    """Arrays that the model has no input for are left out, as a tokenizer gives more than some models take."""
    if isinstance(sample, str | os.PathLike):
        sample = _read_sample(os.fspath(sample))
    if not isinstance(sample, Mapping):
        raise TypeError(f"a sample is a mapping from inputs' names to arrays, not {type(sample).__name__}")
    feed = {}
    for value, info in zip(main.inputs, main.proto.input, strict=True):
        if value.name in sample:
            feed[value] = _checked(info, sample[value.name]) if value.element_type else sample[value.name]
        elif value.tensor is None:
            wanted = ", ".join(onnx.helper.printable_value_info(each).lstrip("%") for each in main.proto.input[:8])
            raise Error(f"the sample has no '{value.name}', only {list(sample)}; the model takes {wanted}")
    return feed


def _checked(info: Any, given: Any) -> Any:
    array, declared = np.asarray(given), info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    sizes = [axis.dim_value for axis in declared.shape.dim]
    fits = len(sizes) == array.ndim and all(size <= 0 or size == n for size, n in zip(sizes, array.shape, strict=True))
    if not np.can_cast(array.dtype, dtype, "same_kind") or (declared.HasField("shape") and not fits):
        wanted = onnx.helper.printable_type(info.type)
        raise Error(f"the sample's '{info.name}' is {array.dtype}{list(array.shape)}, and the model takes {wanted}")
    return array.astype(dtype)


class _Runner:
    def __init__(self, graph: Graph, reader: DataReader, to: str) -> None:
        self._model, self._reader, self._to = graph.model, reader, to
        self.rows: dict[Value, Row] = {}
        self._options = onnxruntime.SessionOptions()
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.log_severity_level = 4  # a failure comes back as an exception too
        self._options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    def observe(self, value: Value, array: Any) -> None:
        if value.tensor is None and (row := audit_activation(value.name, array, self._to)):
            self.rows[value] = worse(row, self.rows.get(value))

    def run(self, scope: Scope, arrays: Arrays) -> list[Any]:
        """Gives the scope's outputs. An If is entered; a Loop or a Scan is run whole, so only its results are seen."""
        nodes = [node for node in scope.nodes if node.op != "Constant"]
        last_use = {value: index for index, node in enumerate(nodes) for value in node.reads()}
        start = 0
        while start < len(nodes):
            batch = nodes[start : start + _NODES_AT_A_TIME]
            batch = batch[: max(next((i for i, node in enumerate(batch) if node.op == "If"), len(batch)), 1)]
            results = self._run_branch(batch[0], arrays) if batch[0].op == "If" else self._run_nodes(batch, arrays)
            for value, array in results.items():
                self.observe(value, array)
            start += len(batch)
            arrays = {v: a for v, a in (arrays | results).items() if last_use.get(v, -1) >= start or v in scope.outputs}
        return [self._array_of(value, arrays) for value in scope.outputs]

    def _array_of(self, value: Value, arrays: Arrays) -> Any:
        if value in arrays:
            return arrays[value]
        if value.producer:
            return self._run_nodes([value.producer], arrays)[value]
        return self._reader.array(value.tensor)

    def _run_branch(self, node: Node, arrays: Arrays) -> Arrays:
        condition = self._array_of(next(node.reads()), arrays)
        results = self.run(node.subgraphs["then_branch" if condition.all() else "else_branch"], arrays)
        return {value: array for value, array in zip(node.outputs, results, strict=True) if value}

    def _run_nodes(self, nodes: list[Node], arrays: Arrays) -> Arrays:
        model = onnx.ModelProto(ir_version=max(self._model.ir_version, 4), opset_import=self._model.opset_import)
        part, feed = model.graph, {}
        part.name = "part"
        outputs = [value for node in nodes for value in node.outputs if value]
        for value in dict.fromkeys(value for node in nodes for value in node.reads() if value not in outputs):
            is_large = value.tensor is not None and math.prod(value.tensor.dims) > _LARGEST_EMBEDDED
            if value in arrays or (is_large and value.element_type == FLOAT and not value.is_sparse):
                feed[value.name] = arrays[value] if value in arrays else self._reader.array(value.tensor)
                part.input.append(_describe(value, feed[value.name]))
            elif value.producer:
                part.node.append(value.producer.proto)
            elif value.is_sparse:
                sparse = value.scope.proto.sparse_initializer
                part.sparse_initializer.extend(each for each in sparse if each.values.name == value.name)
            else:
                part.initializer.append(value.tensor)
        part.node.extend(node.proto for node in nodes)
        part.output.extend(onnx.ValueInfoProto(name=value.name) for value in outputs)
        for tensor in filter(is_external, tensors_in(part)):
            embed(tensor, self._reader.external_bytes(tensor))
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), self._options, ["CPUExecutionProvider"])
            return dict(zip(outputs, session.run(None, feed), strict=True))
        except Exception as error:  # its exceptions have no narrower base
            raise Error(f"ONNX Runtime cannot run the model on the sample: {error}") from error


def _describe(value: Value, array: Any) -> Any:
    if isinstance(array, np.ndarray):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return onnx.helper.make_tensor_value_info(value.name, element_type, [None] * array.ndim)
    if value.type is None and array:
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array[0].dtype)
        return onnx.helper.make_tensor_sequence_value_info(value.name, element_type, None)
    return onnx.ValueInfoProto(name=value.name, type=value.type)
