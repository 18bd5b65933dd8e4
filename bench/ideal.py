"""The least that a program needs, from its text and its shapes alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from bench import h100
from bench.boxes import Box, needs, stored_box, union_size, whole
from bench.graph import Graph, Node
from bench.views import View

COMBINING = ("reduce", "top_k", "matmul")


@dataclass(frozen=True)
class Ideal:
    read: dict[int, float]  # bytes, by the tensor's place
    written: dict[int, float]
    product_us: float
    reread_bytes: float  # of rows that cannot stay on the chip

    @property
    def bytes(self) -> float:
        return sum(self.read.values()) + sum(self.written.values())

    def microseconds(self, with_rereads: bool = False) -> float:
        moved = self.bytes + self.reread_bytes * with_rereads
        return h100.LAUNCH_US + max(moved / h100.MEMORY_BYTES_PER_US, self.product_us)


def updates(tensor: int, value: Node) -> list[Node] | None:
    """The stores that make a result out of the tensor's own contents, if that is all that happens to it."""
    stores = []
    while value.op == "store":
        stores.append(value)
        value = value.operands[0]
    return stores if value.op == "input" and value.tensor == tensor else None


def computed(graph: Graph) -> Iterator[Node]:
    """The values that must be worked out. What an update leaves in place is not among them."""
    for tensor, value in graph.results.items():
        stores = updates(tensor, value)
        yield from [value] if stores is None else (each for store in stores for each in store.operands[1:])


def input_bytes(parts: dict[Node, set[Box]]) -> dict[int, float]:
    return {node.tensor: union_size(boxes) * node.bits / 8 for node, boxes in parts.items() if node.op == "input"}


def stored_bits(node: Node) -> int:
    """The narrowest type on a value's way from memory. Scales do not count, since they have fewer elements."""
    bits = node.bits
    while node.operands and node.op not in COMBINING:
        sources = node.operands if node.is_map else node.operands[:1]
        node = max(sources, key=lambda each: (each.distinct, each.bits))
        bits = min(bits, node.bits)
    return bits


def product_us(node: Node, boxes: set[Box]) -> float:
    bits = max(map(stored_bits, node.operands[:2]))
    fma_rate = 2 * h100.FMA_THREADS_PER_CYCLE * h100.MULTIPROCESSORS * h100.CYCLES_PER_US
    rate = h100.TENSOR_FLOP_PER_US * 16 / max(bits, 8) if bits <= 16 else fma_rate * 32 / bits
    groups = node.shape[0] if len(node.shape) > len(node.operands[0].shape) else 1  # that share a ragged depth
    return 2 * union_size(boxes) * node.operands[0].shape[-1] / max(groups, 1) / rate


def row_bytes(graph: Graph, reduction: Node, views: dict[int, View]) -> dict[int, float]:
    """Of each input, the sectors that one element of a reduction is made from."""
    found = {}
    for node, boxes in needs(graph, [(reduction, Box((range(1),) * len(reduction.shape)))]).items():
        if node.op == "input" and (size := union_size(boxes) * node.bits / 8):
            strides = views.get(node.tensor, View.dense(node.shape)).strides
            run = node.bits / 8  # the bytes that lie together, and those between one such run and the next
            pitch = run
            for stride, axis in sorted((abs(stride), axis) for axis, stride in enumerate(strides)):
                length = max(len(box.ranges[axis]) for box in boxes)
                if length > 1 and (pitch := stride * node.bits / 8) > run:
                    break
                run *= length
            found[node.tensor] = size * max(1, min(pitch, h100.SECTOR_BYTES) / run)
    return found


def reread_bytes(graph: Graph, read: dict[int, float], views: dict[int, View]) -> float:
    """An input is read twice if a result needs it both directly and through a reduction whose row does not fit a
    cluster's shared memory, unless the L2 cache holds all of it. Rescaling lets several reductions share one read."""
    again: dict[int, float] = {}
    rows: dict[Node, dict[int, float]] = {}
    for value in computed(graph):
        direct = input_bytes(needs(graph, [(value, whole(value))], COMBINING))
        for node in needs(graph, [(value, whole(value))]):
            if node.op != "reduce" or not any(direct.values()):
                continue
            row = rows[node] = rows.get(node) or row_bytes(graph, node, views)
            large = [tensor for tensor in row if read.get(tensor, 0) > h100.USABLE_L2_BYTES]
            if sum(row[tensor] for tensor in large) > h100.CLUSTER_BLOCKS * h100.BLOCK_SHARED_BYTES:
                again |= {tensor: max(again.get(tensor, 0), direct.get(tensor, 0)) for tensor in large}
    return math.fsum(again.values())


def ideal(graph: Graph, views: dict[int, View]) -> Ideal:
    """`views` has the inputs that are not contiguous, by their places."""
    parts = needs(graph, [(value, whole(value)) for value in computed(graph)])
    written = {}
    for tensor, value in graph.results.items():
        stores = updates(tensor, value)
        written[tensor] = union_size([whole(value)] if stores is None else map(stored_box, stores)) * value.bits / 8
    read = input_bytes(parts)
    products = sum(product_us(node, boxes) for node, boxes in parts.items() if node.op == "matmul")
    return Ideal(read, written, products, reread_bytes(graph, read, views))
