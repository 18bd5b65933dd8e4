"""frit programs inside jax.jit, through XLA's foreign function interface."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any, ClassVar

import jax
from jax.experimental.buffer_callback import buffer_callback

from frit import _native
from frit._frameworks import Framework, Jax, Loan
from frit._program import Program

__all__ = ["custom_call"]


class _Rehearsal(Jax):
    """JAX's own arrays, with a note of each that a call allocates: its outputs, and then any workspace."""

    def lend(self, array: Any) -> Loan:
        return super().lend(array.data)

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        like.allocations.append(super().empty(shape, type, like.data))
        return _Sample(like.allocations[-1], like.allocations)


class _Xla(Framework):
    """The buffers of a call that XLA is running. It has allocated what the rehearsal did."""

    running = threading.local()

    def lend(self, array: Any) -> Loan:
        return array.data.__dlpack__(), None, []

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        buffer = like.allocations.pop(0) if like.allocations else None
        if buffer is None or (type == "u8" and len(shape) == 1 and buffer.shape[0] < shape[0]):
            raise RuntimeError("a frit program needs more workspace than it did when it was traced")
        return _Buffer(buffer, like.allocations)

    def stream(self, gpu: int) -> int:
        return int(self.running.context.stream)


@dataclasses.dataclass
class _Sample:
    framework: ClassVar[Framework] = _Rehearsal(jax)
    data: Any
    allocations: list[Any]


@dataclasses.dataclass
class _Buffer:
    framework: ClassVar[Framework] = _Xla(jax)
    data: Any
    allocations: list[Any]


def custom_call(program: Callable[..., Any]) -> Callable[..., Any]:
    """A function that takes and gives what the program does, and that jax.jit and jax.vmap can trace.

    Tracing runs the program once on zeros, which compiles it and tells what it allocates. XLA then owns that memory,
    and the kernels run on its stream.
    """
    if not isinstance(program, Program):
        raise TypeError(f"custom_call takes what frit.compile or frit.jit gives, not {type(program).__name__}")

    def call(*positional: Any, **keywords: Any) -> Any:
        arguments = program._by_name(positional, keywords)
        arrays = {name: value for name, value in arguments.items() if isinstance(value, jax.Array)}
        if not any(isinstance(array, jax.core.Tracer) for array in arrays.values()):
            return program(*positional, **keywords)
        constants = {name: value for name, value in arguments.items() if name not in arrays}
        made: list[Any] = []
        with jax.ensure_compile_time_eval():
            samples = {name: _Sample(jax.numpy.zeros(x.shape, x.dtype), made) for name, x in arrays.items()}
            results = _native.call(program, (), constants | samples)

        def run(context: Any, allocations: list[Any], buffers: dict[str, Any]) -> None:
            _Xla.running.context, unused = context, list(allocations)
            _native.call(program, (), constants | {name: _Buffer(each, unused) for name, each in buffers.items()})

        types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in made]
        outputs = buffer_callback(run, types, vmap_method="sequential")(arrays)
        traced = {id(sample): output for sample, output in zip(made, outputs, strict=True)}
        return jax.tree.map(lambda result: traced[id(result.data)], results)

    return call
