"""Narrows an ONNX graph in place, with a Cast wherever a narrow value meets a wide use, or the reverse."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from frit._onnx_files import DataReader, ModelWriter, is_external, tensors_in
from frit._onnx_graph import FLOAT, Graph, Node, Scope, Value
from frit._onnx_precision import Precision, narrow_inputs, takes_any_float

ELEMENT_TYPES = {"f16": onnx.TensorProto.FLOAT16, "bf16": onnx.TensorProto.BFLOAT16}


class Rewriter:
    def __init__(self, graph: Graph, precision: Precision, to: str) -> None:
        self._graph, self._to, self._type = graph, to, ELEMENT_TYPES[to]
        self._narrow_nodes = set(precision.nodes) - set(precision.wide_nodes)
        self._narrow_constants = [value for value in precision.constants if value not in precision.wide_constants]
        results = (value for node in self._narrow_nodes for value in node.outputs if value)
        self._narrow_values = {value for value in results if value.element_type == FLOAT} | set(self._narrow_constants)
        self._taken = {value.name for value in graph.values} | {node.proto.name for node in graph.nodes}
        # A value keeps its name, unless it is narrow and an output: then the cast back to f32 has that name.
        self._names = {value: value.name for value in graph.values}
        self._cast_names: dict[Value, str] = {}
        outputs = dict.fromkeys(value for scope in graph.main.scopes() for value in scope.outputs)
        for value in filter(self._narrow_values.__contains__, outputs):
            self._names[value], self._cast_names[value] = self._new_name(f"{value.name}_{to}"), value.name

    def write_tensors(self, reader: DataReader, writer: ModelWriter, cast: Callable[[Any], bytes]) -> None:
        narrowed = {id(value.tensor) for value in self._narrow_constants}
        for tensor in tensors_in(self._graph.model):
            if is_external(tensor) and id(tensor) not in narrowed:
                writer.store(tensor, reader.external_bytes(tensor))
        for value in self._narrow_constants:
            writer.store(value.tensor, cast(np.require(reader.array(value.tensor).reshape(-1), requirements="CA")))
            value.tensor.data_type = self._type
            if value.producer and not value.producer.attribute("value"):
                del value.producer.proto.attribute[:]
                value.producer.proto.attribute.append(onnx.helper.make_attribute("value", value.tensor))

    def write_nodes(self) -> None:
        for node in self._graph.nodes:
            self._connect(node)
        # Replacing a graph's nodes copies them, so their subgraphs must be finished by then.
        for scope in self._graph.main.scopes():
            self._declare_types(scope)
            self._place_casts(scope)

    def _new_name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def _name_as(self, value: Value, is_narrow: bool) -> str:
        if is_narrow == (value in self._narrow_values):
            return self._names[value]
        if value not in self._cast_names:
            self._cast_names[value] = self._new_name(f"{value.name}_{self._to if is_narrow else 'f32'}")
        return self._cast_names[value]

    def _connect(self, node: Node) -> None:
        narrow_slots = narrow_inputs(node) if node in self._narrow_nodes else []
        for slot, value in enumerate(node.inputs):
            if value and takes_any_float(node):
                node.proto.input[slot] = self._names[value]
            elif value:
                node.proto.input[slot] = self._name_as(value, slot in narrow_slots)
        for slot, value in enumerate(node.outputs):
            if value:
                node.proto.output[slot] = self._names[value]
        if node.op == "Cast" and node in self._narrow_nodes:
            node.attribute("to").i = self._type

    def _declare_types(self, scope: Scope) -> None:
        narrow = {value.name for value in scope.values if value in self._narrow_values}
        narrow -= {value.name for value in self._cast_names if self._cast_names[value] == value.name}
        for info in scope.proto.value_info:
            if info.name in narrow:
                info.type.tensor_type.elem_type = self._type
        # Before IR version 4, every initializer had to be listed as an input too, though none could be fed.
        for index, info in reversed(list(enumerate(scope.proto.input))):
            if info.name in narrow and self._graph.model.ir_version < 4:
                info.type.tensor_type.elem_type = self._type
            elif info.name in narrow:
                del scope.proto.input[index]

    def _place_casts(self, scope: Scope) -> None:
        """Each goes straight after its value's producer, where every use in any subgraph can see it."""
        casts = collections.defaultdict(list)
        for value in scope.values:
            if name := self._cast_names.get(value):
                to = FLOAT if value in self._narrow_values else self._type
                cast = onnx.helper.make_node(
                    "Cast", [self._names[value]], [name], self._new_name(f"{name}/Cast"), to=to
                )
                casts[value.producer].append(cast)
        protos = casts[None] + [proto for node in scope.nodes for proto in (node.proto, *casts[node])]
        count = len(scope.proto.node)
        scope.proto.node.extend(protos)
        del scope.proto.node[:count]
