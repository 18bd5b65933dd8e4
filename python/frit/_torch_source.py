"""The text of a program that computes some nodes of an FX graph."""

import collections
import dataclasses
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from frit._torch_lowerings import TYPES, text
from frit._torch_nodes import Symbol, dense_order, dense_shape, fake, inverse


@dataclasses.dataclass(frozen=True)
class Statement:
    """How a program computes a node. In `expression`, `{x0}` stands for the name of `operands["x0"]`."""

    label: str
    expression: str
    operands: dict[str, Node]
    is_view: bool = False
    is_product: bool = False


class Source:
    """Names are numbered within the program, so that a model's layers share one text, and so one compile.

    The arguments are `tensors`, each permuted by its `dense_order`, since a bundle's quick variants are for row-major
    tensors; `items`, the numbers in CPU tensors with no axes, which PyTorch lets a GPU's operators
    take; the symbols in `scalars`; and, unless `sizes` is None, an empty tensor of the shape (0, *sizes). That brings
    the sizes that no other tensor has, since a scalar that reshapes would be compiled in.
    """

    def __init__(
        self,
        statements: Mapping[Node, Statement],
        is_inside: Callable[[Node], bool],
        symbols: Mapping[str, Symbol],
        device: Any,
    ) -> None:
        self._statements, self._is_inside, self._symbols, self.device = statements, is_inside, symbols, device
        self._names: dict[Node, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._body: list[str] = []
        self._inputs: dict[Node, str] = {}
        self.tensors: dict[str, Node] = {}
        self.items: dict[str, Node] = {}
        self.scalars: list[str] = []
        self.sizes: list[str] | None = None

    def name(self, node: Node) -> str:
        """The node's name in the program. The first call writes its statement, or makes it an input."""
        if node not in self._names:
            self._names[node] = self._write(self._statements[node]) if self._is_inside(node) else self._take(node)
        return self._names[node]

    def _take(self, node: Node) -> str:
        name = f"x{len(self.tensors) + len(self.items)}"
        if fake(node).device == self.device:
            self.tensors[name] = node
            self._inputs[node] = name
            order = inverse(dense_order(node))
            return self._write(Statement("permute", _permuted(name, order), {})) if order else name
        self.items[name] = node
        return self._write(Statement("item", f"{TYPES[fake(node).dtype]}({name})", {}))

    def _write(self, statement: Statement) -> str:
        operands = {key: self.name(operand) for key, operand in statement.operands.items()}
        name = f"{statement.label}_{self._counts[statement.label]}"
        expression = statement.expression.format(y=name, **operands)
        if statement.is_view and expression in operands.values():
            return expression
        self._counts[statement.label] += 1
        self._body.append(f"{name} = {expression}")
        return name

    def finish(self, results: Sequence[Node], updates: Collection[tuple[Node, Node]] = ()) -> str:
        """The text. A result is permuted as an input is. Each update is an input, and the node whose value it gets."""
        returned = [_permuted(self.name(node), dense_order(node)) for node in results]
        stores = []
        for target, value in updates:
            self.name(target)
            stores.append(f"{self._inputs[target]}[...] = {_permuted(self.name(value), dense_order(target))}")
        checks = [
            f"assert {name}.shape == {text(dense_shape(node))} and {name}.dtype == {TYPES[fake(node).dtype]}"
            for name, node in self.tensors.items()
        ]
        lines = [*checks, *self._body, *stores, *([f"return {', '.join(returned)}"] if returned else [])]
        return "\n".join([*self._define_symbols("\n".join(lines)), *lines, ""])

    def _define_symbols(self, rest: str) -> list[str]:
        axes: dict[str, str] = {}
        for name, node in self.tensors.items():
            for axis, size in enumerate(dense_shape(node)):
                axes.setdefault(text(size), f"{name}.shape[{axis}]")
        used = [word for word in dict.fromkeys(re.findall(r"\w+", rest)) if word in self._symbols]
        lines = [f"{symbol} = {axes[symbol]}" for symbol in used if symbol in axes]
        others = [symbol for symbol in used if symbol not in axes]
        sizes = [symbol for symbol in others if _is_size(self._symbols[symbol].value)]
        self.scalars = [symbol for symbol in others if symbol not in sizes]
        # A call takes its device from its tensors, so it needs at least one.
        if sizes or not self.tensors:
            self.sizes = sizes
            lines.append(f"{', '.join(['_', *sizes])}{'' if sizes else ','} = sizes.shape")
        return lines


def _permuted(name: str, order: Sequence[int]) -> str:
    return f"permute({name}, {text(order)})" if order else name


def _is_size(value: Any) -> bool:
    return isinstance(value, torch.SymInt) and bool(value.node.expr.is_nonnegative)
