"""A program as frit's front end gives it, before any compiler pass. ir/graph.h describes the nodes."""

import math
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

# Whether a result rises or falls with each operand. The last sign stands for any later ones.
SLOPES = {
    **dict.fromkeys(("cast", "reshape", "concatenate", "add", "maximum", "minimum", "bit_and", "bit_or"), (1,)),
    **dict.fromkeys(("negate", "bit_not"), (-1,)),
    **dict.fromkeys(("less", "less_equal"), (-1, 1)),
    "subtract": (1, -1),
    "view": (1, 0),
}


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

    @property
    def limit(self) -> int:
        """One past the largest value of an integer."""
        return 1 << self.bits - (self.type[0] == "i")


@dataclass(frozen=True)
class Indices:
    element_bytes: int
    extent: int  # of the axis that they subscript
    is_guess: bool = False  # the memory holds other things too
    same: int | None = None  # what every element holds instead, as lengths do


class Graph:
    def __init__(self, described: dict[str, Any]) -> None:
        by_id: dict[int, Node] = {}
        for each in described["nodes"]:
            links = {"operands": [by_id[i] for i in each["operands"]]}
            by_id[each["id"]] = Node(**each | links | {"subscripts": [Subscript(*s) for s in each["subscripts"]]})
        self.nodes = list(by_id.values())  # operands first
        self.results: dict[int, Node] = {tensor: by_id[node] for tensor, node in described["results"]}

    def lengths(self) -> dict[int, int]:
        """The integer inputs that masks compare with positions, by place, each with the value that hides the least.

        One that bounds both ends of a window is a length all the same.
        """
        positions: dict[Node, int] = {}  # how many there are in the longest range behind a node
        for node in self.nodes:
            behind = [positions[each] for each in node.operands if node.op in SLOPES]
            positions[node] = node.shape[0] if node.op == "iota" else max(behind, default=0)
        # A selection keeps the side that has more elements, and fills with the other.
        selections = (node.operands for node in self.nodes if node.op == "where")
        pending = {
            (mask, 1 if a.distinct > b.distinct else -1, 0) for mask, a, b in selections if a.distinct != b.distinct
        }
        seen, found = set(), dict[int, int]()
        while pending:
            seen.add(wish := pending.pop())
            node, sign, count = wish
            count = positions[node] if node.op in ("less", "less_equal") else count
            if node.op == "input" and node.type[0] in "iu" and count:
                found[node.tensor] = max(found.get(node.tensor, 0), min(count, node.limit - 1) if sign > 0 else 0)
            slopes = SLOPES.get(node.op, (0,))
            for operand, slope in zip(node.operands, chain(slopes, repeat(slopes[-1])), strict=False):
                pending |= {(operand, sign * slope, count)} - seen if slope else set()
        return found

    def indices(self, workspace: int) -> dict[int, Indices]:
        """The tensors of subscripts or of lengths, by place. Computed subscripts may pass through the workspace."""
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
                found[node.tensor] = Indices(node.bits // 8, min(extents[node], node.limit))
            elif node.op not in ("view", "reshape"):
                found[workspace] = Indices(node.bits // 8, extents[node], is_guess=True)
            if node.is_map or node.op in ("view", "reshape", "concatenate"):
                for operand in node.operands[: 1 if node.op == "view" else None]:
                    note(operand, extents[node])
        widths = {node.tensor: node.bits // 8 for node in self.nodes if node.op == "input"}
        for place, length in self.lengths().items():
            extent = found[place].extent if place in found else length + 1
            found[place] = Indices(widths[place], extent, same=min(length, extent - 1))
        return found
