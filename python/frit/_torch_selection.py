"""Which nodes of an FX graph frit computes, and why each other operator stays in PyTorch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from frit import _native
from frit._program import compile
from frit._results import Error
from frit._torch_lowerings import EXACT, LOWERINGS, SYMBOLIC, TYPES, Operand, Unsupported, cast
from frit._torch_nodes import dense_shape, fake, is_view, memory_order, symbols_of
from frit._torch_source import Source, Statement
from frit._torch_tracing import example

aten = torch.ops.aten
PRODUCTS = (aten.mm.default, aten.addmm.default, aten.bmm.default)
# The tensors that a program may read. Each size of each is a condition, and the language allows 1,000.
MAX_INPUTS = 64


def _why_unknown(target: Any) -> str:
    if not isinstance(target, torch._ops.OpOverload):
        return "a higher-order operator"
    if "c10d" in target.namespace:
        return "a collective"
    if target.namespace not in ("aten", "prims"):
        return "a custom operator"
    if "scaled_dot_product" in target.name():
        return "PyTorch's fused attention"
    if torch.Tag.nondeterministic_seeded in target.tags:
        return "it draws from PyTorch's generator"
    if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(target.tags):
        return "a size or a number depends on data"
    return "it updates an input" if target._schema.is_mutable else "frit has no such operation"


def _ignores_strides(user: Node) -> bool:
    return user.target is aten.copy_.default or (user.target in LOWERINGS and not is_view(user))


def _number_of(dtype: Any) -> bool | int | float:
    return 1.0 if dtype.is_floating_point else True if dtype == torch.bool else 1


class Selection:
    """`statements` has the nodes that frit can compute. `reasons` has each other one that makes a tensor.

    An operator with several results has no statement of its own: each `getitem` of it has, and it is in `unpacked`.
    """

    def __init__(self, graph: Any, device_type: str, takes_product: Callable[[Node], bool], fast: bool) -> None:
        self._device_type, self._takes_product, self._fast = device_type, takes_product, fast
        self._traced: dict[str, tuple[str, list[int]]] = {}
        self.symbols = symbols_of(graph)
        self.statements: dict[Node, Statement] = {}
        self.unpacked: set[Node] = set()
        self.reasons: dict[Node, str] = {}
        for node in graph.nodes:
            if not isinstance(node.target, torch._ops.OperatorBase):
                continue
            try:
                lowered = self._lower(node)
            except Unsupported as reason:
                if not is_view(node) and any(isinstance(each, torch.Tensor) for each in tree_leaves(fake(node))):
                    self.reasons[node] = str(reason)
                continue
            self.statements |= lowered
            if node not in lowered:
                self.unpacked.add(node)

    def is_known(self, value: Any) -> bool:
        """Whether a size or a number follows from the graph's inputs."""
        return not isinstance(value, SYMBOLIC) or all(str(s) in self.symbols for s in value.node.expr.free_symbols)

    def _lower(self, node: Node) -> dict[Node, Statement]:
        if node.target not in LOWERINGS:
            raise Unsupported(_why_unknown(node.target))
        self._check_values(tree_leaves(fake(node)), [fake(each) for each in node.all_input_nodes])
        if node.target in PRODUCTS and not self._takes_product(node):
            raise Unsupported("a product, which is left to cuBLAS")
        if len(node.all_input_nodes) > MAX_INPUTS:
            raise Unsupported(f"it has over {MAX_INPUTS} operands")
        keys = {each: f"x{i}" for i, each in enumerate(node.all_input_nodes)}

        def argument(each: Node) -> Any:
            return Operand(f"{{{keys[each]}}}", fake(each)) if isinstance(fake(each), torch.Tensor) else fake(each)

        positional, keywords = torch.fx.map_arg((node.args, node.kwargs), argument)
        lowered = LOWERINGS[node.target](fake(node), *positional, **keywords)
        parts = {node: lowered} if isinstance(lowered, str) else {user: lowered[user.args[1]] for user in node.users}
        label = node.target.overloadpacket.__name__.strip("_")
        statements = {}
        for result, expression in parts.items():
            operands = {key: each for each, key in keys.items() if f"{{{key}}}" in expression}
            statement = Statement(label, expression, operands, is_view(node), node.target in PRODUCTS)
            statements[result] = self._typed(result, statement, rounds=node.target not in EXACT and not self._fast)
        return statements

    def _check_values(self, results: list[Any], operands: list[Any]) -> None:
        values, device = results + operands, results[0].device
        if device.type != self._device_type:
            raise Unsupported(f"it runs on {device.type}, and the programs on {self._device_type}")
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        for tensor in tensors:
            if tensor.device != device and not (tensor.is_cpu and tensor.ndim == 0):
                raise Unsupported("its tensors are on different devices")
            if tensor.dtype not in TYPES:
                raise Unsupported(f"frit does not compute in {tensor.dtype}")
            if tensor.layout != torch.strided or tensor.is_neg():
                raise Unsupported("a tensor is sparse or lazily negated")
        if not all(map(self.is_known, [*values, *(size for tensor in tensors for size in tensor.shape)])):
            raise Unsupported("a size or a number depends on data")

    def _typed(self, node: Node, statement: Statement, rounds: bool) -> Statement:
        """The statement with PyTorch's result type. frit's front end checks it, so a program of such is valid."""
        result = fake(node)
        if not statement.is_view and memory_order(result) is None and not all(map(_ignores_strides, node.users)):
            raise Unsupported("its result is not dense")
        type, shape = self._trace(node, statement)
        if shape != [example(size) for size in dense_shape(node)]:
            raise Unsupported("frit would give its result another shape")
        if type != TYPES[result.dtype] or (rounds and result.is_floating_point() and result.dtype.itemsize < 4):
            return dataclasses.replace(statement, expression=cast(statement.expression, result.dtype))
        return statement

    def _trace(self, node: Node, statement: Statement) -> tuple[str, list[int]]:
        source = Source({node: statement}, lambda each: each is node, self.symbols, fake(node).device)
        program = source.finish([node])
        if program in self._traced:
            return self._traced[program]

        def tensor(shape: Any, dtype: Any) -> tuple[Any, ...]:
            sizes = [example(size) for size in shape]
            return sizes, sizes, TYPES[dtype]

        arguments = {name: tensor(dense_shape(each), fake(each).dtype) for name, each in source.tensors.items()}
        arguments |= {name: (_number_of(fake(each).dtype),) * 2 for name, each in source.items.items()}
        arguments |= {name: (example(self.symbols[name].value),) * 2 for name in source.scalars}
        if source.sizes is not None:
            arguments["sizes"] = tensor([0, *(self.symbols[name].value for name in source.sizes)], torch.uint8)
        try:
            ((_, type, shape, _),) = _native.trace(compile(program, device="ref"), arguments)
        except Error as error:
            if error.kind != "input":
                raise
            raise Unsupported(f"frit refuses it: {str(error).splitlines()[0].split(': ', 1)[-1]}") from None
        return self._traced.setdefault(program, (type, shape))
