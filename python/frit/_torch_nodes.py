"""Facts about the nodes of AOTAutograd's graphs. Those are functional, but for updates of inputs at their end."""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Node

from frit._torch_lowerings import SYMBOLIC, text
from frit._torch_tracing import example

aten = torch.ops.aten
Boxed = Callable[[list[Any]], Any]


@dataclasses.dataclass(frozen=True)
class Symbol:
    """A dynamic size or number. It is an input of the graph, or the size of one along `axis`."""

    value: Any
    input: Node
    axis: int | None


def boxed(function: Boxed) -> Boxed:
    """Tells AOTAutograd that it takes a list and empties it, so that each activation is freed after its last use."""

    def run(arguments: list[Any]) -> Any:
        return function(arguments)

    vars(run)["_boxed_call"] = True
    return run


def fake(node: Node) -> Any:
    return node.meta.get("val")


def symbols_of(graph: Any) -> dict[str, Symbol]:
    """Those that are known before the graph runs, by name."""
    found: dict[str, Symbol] = {}
    for node in graph.find_nodes(op="placeholder"):
        is_tensor = isinstance(fake(node), torch.Tensor)
        places: Any = enumerate(fake(node).shape) if is_tensor else [(None, fake(node))]
        for axis, value in places:
            if isinstance(value, SYMBOLIC) and value.node.expr.is_Symbol and example(value) is not None:
                found.setdefault(text(value), Symbol(value, node, axis))
    return found


def memory_order(tensor: Any) -> list[int] | None:
    """The order of axes in which the tensor is row-major; None if it has gaps, overlaps or an offset."""
    sizes, strides = [example(size) for size in tensor.shape], [example(stride) for stride in tensor.stride()]
    if 0 in sizes:
        return list(range(tensor.ndim))
    # An axis of one element may have any stride, and stays where it is.
    moving = sorted((axis for axis in range(tensor.ndim) if sizes[axis] != 1), key=lambda axis: strides[axis])
    span = 1
    for axis in moving:
        if strides[axis] != span:
            return None
        span *= sizes[axis]
    if example(tensor.storage_offset()) != 0:
        return None
    return [axis if sizes[axis] == 1 else moving.pop() for axis in range(tensor.ndim)]


def dense_order(node: Node) -> list[int]:
    """The permutation that makes the node's tensor row-major. It is empty if none is needed, or none would do."""
    order = memory_order(fake(node)) or []
    return [] if order == sorted(order) else order


def dense_shape(node: Node) -> list[Any]:
    shape = fake(node).shape
    return [shape[axis] for axis in dense_order(node)] or list(shape)


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def is_update(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def readers(node: Node) -> Iterator[Node]:
    """The nodes that use the tensor or a view of it, the views aside."""
    for user in node.users:
        yield from readers(user) if is_view(user) else [user]


def layout(node: Node) -> str:
    tensor = fake(node)
    return text((tensor.dtype, tensor.device, tensor.shape, tensor.stride(), tensor.storage_offset()))


def _is_seen(node: Node) -> bool:
    return any(reader.op == "output" or is_update(reader) for reader in readers(node))


def _caller_can_change(node: Node) -> bool:
    return (
        _caller_can_change(node.all_input_nodes[0]) if is_view(node) else node.op != "call_function" or _is_seen(node)
    )


def drop_needless_clones(graph: Any, is_joint: bool = False) -> None:
    """A dropout that is off leaves one. It is needed only if the graph returns it, or an update could change it.

    A joint graph has both passes, and between those the caller may update what it holds.
    """
    for node in graph.find_nodes(op="call_function", target=aten.clone.default):
        source = node.args[0]
        if _is_seen(node) or (is_joint and _caller_can_change(source)):
            continue
        if fake(node).layout == torch.strided and layout(node) == layout(source):
            node.replace_all_uses_with(source)
            graph.erase_node(node)
