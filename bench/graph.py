"""A program as frit's front end gives it, before any compiler pass. ir/graph.h describes the nodes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple


class Subscript(NamedTuple):
    axis: int  # or -1
    start: int
    step: int
    operand: int  # that holds the indices, or -1


@dataclass(eq=False)
class Node:
    id: int
    op: str
    is_map: bool
    type: str
    bits: int
    shape: list[int]
    operands: list["Node"]
    subscripts: list[Subscript]
    axes: list[int]
    tensor: int  # an input's place among the tensors

    def __post_init__(self) -> None:
        # The axes along which it is not a broadcast.
        self.varies: set[int] = set(range(len(self.shape)))
        if self.is_map:
            self.varies = set().union(*(each.varies for each in self.operands))
        elif self.op == "view":
            followed = {self.subscripts[axis].axis for axis in self.operands[0].varies} - {-1}
            self.varies = followed.union(*(each.varies for each in self.operands[1:]))

    @property
    def distinct(self) -> int:
        """Its elements, with a broadcast one counted once."""
        return math.prod(self.shape[axis] for axis in self.varies)


@dataclass(frozen=True)
class Indices:
    element_bytes: int
    extent: int  # of the axis that they subscript
    is_guess: bool = False  # the memory holds other things too


class Graph:
    def __init__(self, described: dict[str, Any]) -> None:
        by_id: dict[int, Node] = {}
        for each in described["nodes"]:
            links = {"operands": [by_id[i] for i in each["operands"]]}
            by_id[each["id"]] = Node(**each | links | {"subscripts": [Subscript(*s) for s in each["subscripts"]]})
        self.nodes = list(by_id.values())  # operands first
        self.results: dict[int, Node] = {tensor: by_id[node] for tensor, node in described["results"]}

    def indices(self, workspace: int) -> dict[int, Indices]:
        """The tensors whose elements become subscripts, by place. Computed ones may pass through the workspace."""
        extents: dict[Node, int] = {}
        found: dict[int, Indices] = {}

        def note(node: Node, extent: int) -> None:
            if node.type[0] in "iu" and extent > 0:
                extents[node] = min(extent, extents.get(node, extent))

        for node in reversed(self.nodes):
            for axis, subscript in enumerate(node.subscripts):
                if subscript.operand >= 0:
                    note(node.operands[subscript.operand], node.operands[0].shape[axis])
            if node not in extents or node.op in ("scalar", "iota"):
                continue
            if node.op == "input":
                found[node.tensor] = Indices(node.bits // 8, min(extents[node], 1 << node.bits - (node.type[0] == "i")))
            elif node.op not in ("view", "reshape"):
                found[workspace] = Indices(node.bits // 8, extents[node], is_guess=True)
            if node.is_map or node.op in ("view", "reshape", "concatenate"):
                for operand in node.operands[: 1 if node.op == "view" else None]:
                    note(operand, extents[node])
        return found
