"""Which elements of its inputs a program needs, as unions of boxes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.graph import Graph, Node

MOST_BOXES = 1024  # for one node; with more, all of it is taken to be needed


@dataclass(frozen=True)
class Box:
    ranges: tuple[range, ...]
    # Where indices or a reshape pick elements that form no box, it stands for this share of its own.
    share: float = 1
    picked_by: int = 0  # tells different picks apart, which are taken not to overlap

    @property
    def size(self) -> float:
        return self.share * math.prod(map(len, self.ranges))


def whole(node: Node) -> Box:
    return Box(tuple(map(range, node.shape)))


def classes(ranges: Sequence[range]) -> Counter[int]:
    """How many coordinates lie in just each subset of the ranges, with a bit for each range."""
    found: Counter[int] = Counter()
    period = math.lcm(*(each.step for each in ranges if len(each) > 1))
    for low, high in pairwise(sorted({end for each in ranges for end in (each[0], each[-1] + 1)})):
        for first in range(low, min(high, low + period)):
            found[sum(1 << i for i, each in enumerate(ranges) if first in each)] += len(range(first, high, period))
    return found


def union_size(boxes: Iterable[Box]) -> float:
    listed = [box for box in boxes if box.size]
    cells = Counter({(1 << len(listed)) - 1: 1})
    for ranges in zip(*(box.ranges for box in listed), strict=True):
        before, cells = cells, Counter()
        for subset, count in classes(ranges).items():
            for earlier, size in before.items():
                cells[subset & earlier] += count * size
    shares = {subset: sum(box.share for i, box in enumerate(listed) if subset >> i & 1) for subset in cells}
    return sum(size * min(1, shares[subset]) for subset, size in cells.items())


def subscripted(node: Node, box: Box) -> Box:
    """The part of a view's source, or of a store's base, that goes with this part of the view or the stored value."""
    ranges, choices, varies = [], 1, set[int]()
    for extent, (axis, start, step, operand) in zip(node.operands[0].shape, node.subscripts, strict=True):
        if operand >= 0:
            ranges.append(range(extent))
            choices *= extent
            varies |= node.operands[operand].varies
        elif axis >= 0:
            along = box.ranges[axis]
            mapped = range(start + step * along.start, start + step * along.stop, step * along.step)
            ranges.append(mapped if step > 0 else mapped[::-1])
        else:
            ranges.append(range(start, start + 1))
    if choices == 1:
        return replace(box, ranges=tuple(ranges))
    # Indices are taken to be distinct until the axis has no more.
    picks = math.prod(len(box.ranges[axis]) for axis in varies - {each.axis for each in node.subscripts})
    return Box(tuple(ranges), min(1, box.share * picks / max(choices, 1)), hash((node.id, box)))


def reshaped(node: Node, box: Box) -> Box:
    """Axes that the reshape leaves alone keep their ranges."""
    source = node.operands[0].shape
    spans = {(math.prod(node.shape[:axis]), extent): axis for axis, extent in enumerate(node.shape)}
    kept = [spans.get((math.prod(source[:axis]), extent)) for axis, extent in enumerate(source)]
    ranges = tuple(range(extent) if at is None else box.ranges[at] for extent, at in zip(source, kept, strict=True))
    share = box.size / Box(ranges).size
    return Box(ranges, share, hash((node.id, box)) if share < 1 else 0)


def uncovered(box: Box, cover: Box) -> Iterator[Box]:
    """The box less the cover, if that cuts it along one axis. Otherwise the box."""
    cuts = [
        axis
        for axis, (mine, its) in enumerate(zip(box.ranges, cover.ranges, strict=True))
        if mine != its and not (its.step == 1 and mine[0] in its and mine[-1] in its)
    ]
    if cover.share < 1 or len(cuts) > 1 or any(cover.ranges[axis].step > 1 for axis in cuts):
        yield box
        return
    for axis in cuts:
        mine, its = box.ranges[axis], cover.ranges[axis]
        before, through = (len(range(mine.start, end, mine.step)) for end in (its.start, its.stop))
        for part in (mine[:before], mine[through:]):
            yield replace(box, ranges=(*box.ranges[:axis], part, *box.ranges[axis + 1 :]))


def stored_box(store: Node) -> Box:
    return subscripted(store, whole(store.operands[1]))


def operand_boxes(node: Node, box: Box) -> Iterator[tuple[Node, Box]]:
    """What this part of a node needs of each operand."""

    def with_ranges(*ranges: range) -> Box:
        return replace(box, ranges=ranges)

    if node.is_map:
        yield from ((each, box) for each in node.operands)
    elif node.op == "view":
        yield node.operands[0], subscripted(node, box)
        yield from ((each, box) for each in node.operands[1:])
    elif node.op == "reshape":
        yield node.operands[0], reshaped(node, box)
    elif node.op == "concatenate":
        axis, start = node.axes[0], 0
        for each in node.operands:
            along = box.ranges[axis]
            first, end = (len(range(along.start, at, along.step)) for at in (start, start + each.shape[axis]))
            part = range(along.start - start, along.stop - start, along.step)[first:end]
            yield each, with_ranges(*box.ranges[:axis], part, *box.ranges[axis + 1 :])
            start += each.shape[axis]
    elif node.op == "store":
        yield from ((node.operands[0], part) for part in uncovered(box, stored_box(node)))
        yield from ((each, whole(each)) for each in node.operands[1:])
    elif node.op == "reduce":
        source, kept = node.operands[0], iter(box.ranges)
        yield (
            source,
            with_ranges(*(range(n) if axis in node.axes else next(kept) for axis, n in enumerate(source.shape))),
        )
    elif node.op == "matmul" and len(node.operands) == 2:
        (a, b), (*batch, rows, columns) = node.operands, box.ranges
        yield a, Box((*batch, rows, range(a.shape[-1])))
        yield b, Box((*batch, range(a.shape[-1]), columns))
    else:
        yield from ((each, whole(each)) for each in node.operands)


def needs(graph: Graph, wanted: Iterable[tuple[Node, Box]], stops: Sequence[str] = ()) -> dict[Node, set[Box]]:
    """The parts of every node that the wanted parts need, not looking past the ops in `stops`."""
    found: dict[Node, set[Box]] = defaultdict(set)
    for node, box in wanted:
        found[node].add(box)
    for node in reversed(graph.nodes):
        if node not in found:
            continue
        if whole(node) in found[node] or len(found[node]) > MOST_BOXES:
            found[node] = {whole(node)}
        for box in () if node.op in stops else found[node]:
            for operand, part in operand_boxes(node, box) if box.size else ():
                found[operand].add(part)
    return found
