"""An ONNX model as typed values and the nodes between them, through all its subgraphs.

Sibling subgraphs may use one name for different values, so everything else works with these objects and not names.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import graphlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from frit._results import Error

FLOAT = onnx.TensorProto.FLOAT
_TYPE_OF_NAME = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    scope: Scope
    type: Any = None  # a TypeProto, or None if it is unknown
    producer: Node | None = None
    tensor: Any = None  # the TensorProto of an initializer or a Constant, or the fill of a ConstantOfShape
    is_sparse: bool = False
    consumers: list[Node] = dataclasses.field(default_factory=list)

    @property
    def element_type(self) -> int:
        """0 unless it is known to be a tensor."""
        return int(self.type.tensor_type.elem_type) if self.type is not None else 0


@dataclasses.dataclass(eq=False)
class Node:
    proto: Any
    schema: Any  # None for an operator that onnx does not know
    inputs: list[Value | None]
    outputs: list[Value | None]
    subgraphs: dict[str, Scope]

    @property
    def op(self) -> str:
        return str(self.proto.op_type if self.proto.domain in ("", "ai.onnx") else f".{self.proto.op_type}")

    @property
    def label(self) -> str:
        name = self.proto.name or next(filter(None, self.proto.output), "")
        return f"'{name}' ({self.proto.op_type})"

    def attribute(self, name: str) -> Any:
        return next((attribute for attribute in self.proto.attribute if attribute.name == name), None)

    def reads(self) -> Iterator[Value]:
        """Its inputs, and what its subgraphs take from around them."""
        yield from filter(None, self.inputs)
        for scope in self.subgraphs.values():
            used = (*scope.outputs, *(value for node in scope.nodes for value in node.reads()))
            yield from (value for value in used if value.scope is not scope)

    def type_name(self, slot: int, *, of_output: bool = False) -> str:
        """The schema's name for the type of an input or output: a variable such as "T", or a type."""
        formals = self.schema.outputs if of_output else self.schema.inputs
        return str(formals[min(slot, len(formals) - 1)].type_str) if formals else ""

    def allowed_types(self, type_name: str) -> list[str]:
        constraints = self.schema.type_constraints
        return next((list(c.allowed_type_strs) for c in constraints if c.type_param_str == type_name), [type_name])


@dataclasses.dataclass(eq=False)
class Scope:
    proto: Any
    values: list[Value] = dataclasses.field(default_factory=list)
    inputs: list[Value] = dataclasses.field(default_factory=list)
    outputs: list[Value] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)  # in an order in which they can run

    def scopes(self) -> Iterator[Scope]:
        """This one last, after all that it holds."""
        for node in self.nodes:
            for subgraph in node.subgraphs.values():
                yield from subgraph.scopes()
        yield self

    def walk(self) -> Iterator[Node]:
        """Each node after its subgraphs' nodes."""
        for node in self.nodes:
            for subgraph in node.subgraphs.values():
                yield from subgraph.walk()
            yield node


class Graph:
    """`model` is the given one or, if that calls functions of its own, a copy with those inlined."""

    def __init__(self, model: Any) -> None:
        self._read(model)
        called = {(node.proto.domain, node.proto.op_type) for node in self.nodes}
        called |= {(node.domain, node.op_type) for function in model.functions for node in function.node}
        self.uncalled_functions = [f for f in model.functions if (f.domain, f.name) not in called]
        if len(self.uncalled_functions) < len(model.functions):
            try:
                self._read(onnx.inliner.inline_local_functions(model))
            except (RuntimeError, onnx.checker.ValidationError) as error:
                raise Error(f"cannot inline the model's functions: {error}") from error
        self._infer_types(self.main)

    def _read(self, model: Any) -> None:
        self.model = model
        self.opsets = {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import}
        self.main = self._read_scope(model.graph, collections.ChainMap())
        self.nodes = list(self.main.walk())
        self.values = [value for scope in self.main.scopes() for value in scope.values]

    def _read_scope(self, graph: Any, outer: collections.ChainMap[str, Value]) -> Scope:
        scope, own = Scope(graph), dict[str, Value]()
        names = outer.new_child(own)

        def define(name: str) -> Value:
            return own.setdefault(name, Value(name, scope))

        def find(name: str) -> Value:
            if name not in names:
                raise Error(f"the model is not valid ONNX: it uses '{name}', which nothing defines")
            return names[name]

        scope.inputs = [define(info.name) for info in graph.input]
        for tensor in graph.initializer:
            define(tensor.name).tensor = tensor
        for sparse in graph.sparse_initializer:
            value = define(sparse.values.name)
            value.tensor, value.is_sparse = sparse.values, True
        outputs = [[define(name) if name else None for name in proto.output] for proto in graph.node]
        for proto, results in zip(graph.node, outputs, strict=True):
            subgraphs = {a.name: self._read_scope(a.g, names) for a in proto.attribute if a.HasField("g")}
            inputs = [find(name) if name else None for name in proto.input]
            node = Node(proto, self._schema_of(proto), inputs, results, subgraphs)
            scope.nodes.append(node)
            for value in filter(None, inputs):
                value.consumers.append(node)
            for value in filter(None, results):
                value.producer = node
                value.tensor, value.is_sparse = constant_of(proto), node.attribute("sparse_value") is not None
        for info in (*graph.input, *graph.value_info, *graph.output):
            if info.name in own and info.type.WhichOneof("value"):
                own[info.name].type = info.type
        scope.values, scope.outputs = list(own.values()), [find(info.name) for info in graph.output]
        scope.nodes = _in_running_order(scope)
        return scope

    def _schema_of(self, proto: Any) -> Any:
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        try:
            return onnx.defs.get_schema(proto.op_type, self.opsets.get(domain, 0), domain)
        except onnx.defs.SchemaError:
            return None

    # onnx's inference of a whole model copies its weights, and gives up after an operator that it does not know.
    def _infer_types(self, scope: Scope) -> None:
        for value in scope.values:
            if value.tensor is not None:
                value.type = _tensor_type(value.tensor.data_type)
        for node in scope.nodes:
            for subgraph in node.subgraphs.values():
                self._infer_types(subgraph)
                for result, given in zip(reversed(node.outputs), reversed(subgraph.outputs), strict=False):
                    if result and result.type is None and given.element_type:
                        result.type = _tensor_type(given.element_type)
            if node.schema and not node.subgraphs:
                _bind_type_variables(node)
                self._infer_from_attributes(node)

    def _infer_from_attributes(self, node: Node) -> None:
        untyped = [value for value in node.outputs if value and value.type is None]
        if untyped and node.op == "Cast" and node.attribute("to"):
            untyped[0].type = _tensor_type(node.attribute("to").i)
        elif untyped and all(value.type is not None for value in filter(None, node.inputs)):
            known = {value.name: value.type for value in filter(None, node.inputs)}
            # A value that stays untyped only keeps its nodes wide.
            with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
                types = onnx.shape_inference.infer_node_outputs(
                    node.schema, node.proto, known, opset_imports=list(self.model.opset_import)
                )
                for value in untyped:
                    value.type = types.get(value.name)


def constant_of(proto: Any) -> Any:
    """The TensorProto that a Constant or a ConstantOfShape gives, or None."""
    if proto.op_type not in ("Constant", "ConstantOfShape") or proto.domain not in ("", "ai.onnx"):
        return None
    for attribute in proto.attribute:
        if attribute.ref_attr_name:
            return None
        if attribute.name in ("value", "sparse_value"):
            return attribute.t if attribute.name == "value" else attribute.sparse_tensor.values
        if attribute.name in ("value_float", "value_floats"):
            return onnx.numpy_helper.from_array(np.array(onnx.helper.get_attribute_value(attribute), np.float32))
    return None if proto.attribute else onnx.numpy_helper.from_array(np.zeros(1, np.float32))


def _tensor_type(element_type: int) -> Any:
    return onnx.helper.make_tensor_type_proto(element_type, None)


def _bind_type_variables(node: Node) -> None:
    """Gives each untyped input and output the type that the schema ties it to."""
    slots = [(node.type_name(i), value) for i, value in enumerate(node.inputs) if value]
    slots += [(node.type_name(i, of_output=True), value) for i, value in enumerate(node.outputs) if value]
    bound = {name: value.element_type for name, value in slots if value.element_type}
    for name, value in slots:
        if value.type is None:
            allowed = [] if name in bound else node.allowed_types(name)
            element_type = _TYPE_OF_NAME.get(allowed[0]) if len(allowed) == 1 else bound.get(name)
            value.type = _tensor_type(element_type) if element_type else None


def _in_running_order(scope: Scope) -> list[Node]:
    """ONNX demands this order, but some tools do not keep to it and runtimes do not mind."""
    before = {node: [v.producer for v in node.reads() if v.producer and v.scope is scope] for node in scope.nodes}
    place = {node: index for index, node in enumerate(scope.nodes)}
    if all(place[earlier] < place[node] for node in scope.nodes for earlier in before[node]):
        return scope.nodes
    try:
        return list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError as error:
        raise Error(f"the model is not valid ONNX: {error.args[1][0].label} depends on itself") from None
