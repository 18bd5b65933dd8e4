"""Rewrites an FX graph as calls of frit programs, with PyTorch's operators between them.

PyTorch's operators keep their order. frit's wait until one of those needs a result, and then all become one program.
A program gives each result the strides that PyTorch would. Views are never results: they are written again in each
program that reads them, and taken in PyTorch for anything else, so tensors alias as they did.
"""

import collections
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Node
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from frit._torch_nodes import dense_order, fake, inverse, is_update, is_view, layout
from frit._torch_selection import MAX_INPUTS, Selection
from frit._torch_source import Source

aten = torch.ops.aten
_SIZE_OPERATORS = (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int, operator.add, operator.mul)
# A longer program compiles slowly, and could have more results than a kernel has room for parameters.
MAX_OPERATORS = 256

# From a program's text to a function that takes its arguments by name, and gives a tuple of its results.
Loader = Callable[[str], Callable[..., tuple[Any, ...]]]


def _in_order(tensor: Any, axes: list[int]) -> Any:
    # Autograd forbids updating a view that a custom function made, and to the user this is no view.
    return tensor.permute(axes).detach()


class Partition:
    """`graph` is the new graph, and `fallbacks` has the name of each operator left in it, with the reason."""

    def __init__(self, graph: Any, selection: Selection, load: Loader) -> None:
        self._selection, self._statements, self._load = selection, selection.statements, load
        self.graph = torch.fx.Graph()
        self.fallbacks: list[tuple[str, str]] = []
        self._values: dict[Node, Any] = {}  # from the old graph to the new one
        self._dense: dict[Node, Any] = {}  # the same, as programs take and give them
        self._pending: dict[Node, None] = {}
        self._inputs: set[Node] = set()  # what the pending nodes read
        self._done: set[Node] = set()
        self._users: dict[Node, list[Node]] = collections.defaultdict(list)
        nodes = [node for node in graph.nodes if node not in selection.unpacked and not self._is_size(node)]
        for node in nodes:
            for each in self._statements[node].operands.values() if node in self._statements else node.all_input_nodes:
                self._users[each].append(node)
        for node in nodes:
            if node not in self._statements:
                self._leave_to_pytorch(node)
            elif not self._statements[node].is_view:
                self._defer(node)

    def _is_size(self, node: Node) -> bool:
        """Such a node is worked out from the graph's inputs, since the tensor that it asks may never be stored."""
        value = fake(node)
        return node.target in _SIZE_OPERATORS and isinstance(value, torch.SymInt) and self._selection.is_known(value)

    def _is_inlined(self, node: Node) -> bool:
        """Views and tensors such as `arange` cost nothing to make again."""
        statement = self._statements.get(node)
        return statement is not None and (statement.is_view or not statement.operands)

    def _base(self, node: Node) -> Node:
        while node in self._statements and self._statements[node].is_view:
            (node,) = self._statements[node].operands.values()
        return node

    def _readers(self, node: Node, through_any_view: bool = False) -> Iterator[Node]:
        for user in self._users[node]:
            if is_view(user) and (through_any_view or user in self._statements):
                yield from self._readers(user, through_any_view)
            else:
                yield user

    def _defer(self, node: Node) -> None:
        statement = self._statements[node]
        operands = {self._base(each) for each in statement.operands.values()}
        if self._pending and self._starts_program(node, operands):
            self._flush()
        self._inputs |= operands - self._pending.keys()
        self._pending[node] = None

    def _starts_program(self, node: Node, operands: set[Node]) -> bool:
        if fake(next(iter(self._pending))).device != fake(node).device:
            return True
        inputs = self._inputs | (operands - self._pending.keys())
        fullness = max(len(self._pending) / MAX_OPERATORS, len(inputs) / MAX_INPUTS)
        if operands.isdisjoint(self._pending):
            return fullness > 0.5  # a good place to cut, such as between two parameters of an optimiser's step
        # Without a cut at each product, a whole model would be one program, and its layers could not share their code.
        return fullness > 1 or self._statements[node].is_product

    def _leave_to_pytorch(self, node: Node) -> None:
        if is_update(node):
            self._flush()
        if node in self._selection.reasons and node not in self._values:
            self.fallbacks.append((str(node.target), self._selection.reasons[node]))
        self._value(node)
        self._done.add(node)

    def _value(self, node: Node) -> Any:
        if node in self._pending:
            self._flush()
        if node not in self._values:
            if self._is_size(node):
                self._values[node] = self._evaluate(fake(node))
            elif node in self._dense:
                dense, order = self._dense[node], inverse(dense_order(node))
                self._values[node] = self.graph.call_function(_in_order, (dense, order)) if order else dense
            else:
                self._values[node] = self.graph.node_copy(node, self._value)
        return self._values[node]

    def _dense_value(self, node: Node) -> Any:
        if node not in self._dense:
            value, order = self._value(node), dense_order(node)
            self._dense[node] = self.graph.call_method("permute", (value, order)) if order else value
        return self._dense[node]

    def _symbol(self, name: str) -> Any:
        symbol = self._selection.symbols[name]
        value = self._values[symbol.input]
        return value if symbol.axis is None else self.graph.call_method("size", (value, symbol.axis))

    def _evaluate(self, size: Any) -> Any:
        tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        symbols = {each: torch.fx.Proxy(self._symbol(str(each)), tracer) for each in size.node.expr.free_symbols}
        result = sympy_interp(PythonReferenceAnalysis, symbols, size.node.expr)
        return result.node if isinstance(result, torch.fx.Proxy) else int(result)

    def _is_needed_later(self, node: Node) -> bool:
        is_inlined = self._is_inlined(node)
        return any(
            reader not in self._pending and not (is_inlined and reader in self._statements)
            for reader in self._readers(node)
        )

    def _update_by(self, node: Node) -> Node | None:
        """The `copy_` of the node to an input, if the program can store it there at once."""
        readers = list(self._readers(node, through_any_view=True))
        copies = [each for each in readers if each.target is aten.copy_.default]
        if len(copies) != 1 or copies[0].args[1] is not node or any(each.op == "output" for each in readers):
            return None
        target = copies[0].args[0]
        if target.op != "placeholder" or layout(target) != layout(node):
            return None
        waiting = set(self._readers(target, through_any_view=True)) - self._done - self._pending.keys()
        return copies[0] if waiting == {copies[0]} else None

    def _flush(self) -> None:
        needed = [node for node in self._pending if self._is_needed_later(node)]
        copies = {node: copy for node in needed if (copy := self._update_by(node))}
        inside, self._pending, self._inputs = self._pending, {}, set()
        self._done.update(inside)
        if not needed:
            return
        symbols, device = self._selection.symbols, fake(needed[0]).device
        source = Source(self._statements, lambda each: each in inside or self._is_inlined(each), symbols, device)
        for node in inside:
            if not self._is_inlined(node):
                source.name(node)
        results = [node for node in needed if node not in copies]
        program = self._load(source.finish(results, [(copy.args[0], node) for node, copy in copies.items()]))
        call = self.graph.call_function(program, (), self._arguments(source))
        for place, node in enumerate(results):
            self._dense[node] = self.graph.call_function(operator.getitem, (call, place))
        for node, copy in copies.items():
            self._values[node] = self._values[copy] = self._values[copy.args[0]]

    def _arguments(self, source: Source) -> dict[str, Any]:
        arguments = {name: self._dense_value(node) for name, node in source.tensors.items()}
        arguments |= {name: self.graph.call_method("item", (self._value(node),)) for name, node in source.items.items()}
        arguments |= {name: self._symbol(name) for name in source.scalars}
        if source.sizes is not None:
            shape, options = [0, *map(self._symbol, source.sizes)], {"dtype": torch.uint8, "device": source.device}
            arguments["sizes"] = self.graph.call_function(torch.empty, (shape,), options)
        return arguments
