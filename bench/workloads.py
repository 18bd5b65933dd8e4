"""What product-times and attention-times share: programs of a model's size, checked and timed on PyTorch's tensors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from bench.launches import Compiled, compile_program
from bench.peers import Timer
from bench.torch_peer import TYPES

COLD_BYTES = 400_000_000  # that the calls of one graph go through, so that none finds its tensors in the cache
Tensors = dict[str, Tensor]


class WrongResultError(ValueError):
    pass


@dataclass(frozen=True)
class Workload(ABC):
    name: str
    program: str
    arguments: str  # as for `frit run --in`
    fast: bool = field(default=False, kw_only=True)

    @abstractmethod
    def expected(self, **inputs: Tensor) -> Tensors:
        """PyTorch's results, from f32 copies of the inputs that are floats."""

    def random_inputs(self, compiled: Compiled, place: str) -> Tensors:
        inputs = {}
        for name in (each.partition("=")[0] for each in self.arguments.split()):
            shape, element = compiled.tensors[name].shape, TYPES[compiled.tensors[name].type]
            if element.is_floating_point:
                inputs[name] = torch.randn(shape, device=place).to(element)
            else:
                limits = torch.iinfo(element)
                inputs[name] = torch.randint(limits.min, limits.max, shape, dtype=element, device=place)
        return inputs

    def input_sets(self, timer: Timer, compiled: Compiled) -> list[Tensors]:
        count = 1 if timer.device.is_simulated else min(max(COLD_BYTES // compiled.least_bytes, 2), 16)
        return [self.random_inputs(compiled, timer.place) for _ in range(count)]

    def time_frit(self, timer: Timer, compiled: Compiled, sets: list[Tensors], tolerance: float) -> float:
        """It checks the first call. `tolerance` is for the norm of an error over that of its result."""
        outputs = {name: each for name, each in compiled.tensors.items() if name not in sets[0]}
        calls = [
            inputs
            | {name: torch.full(y.shape, -1, dtype=TYPES[y.type], device=timer.place) for name, y in outputs.items()}
            for inputs in sets
        ]

        def check() -> None:
            wide = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in sets[0].items()}
            for name, expected in self.expected(**wide).items():
                if not (error := float((calls[0][name].float() - expected).norm() / expected.norm())) <= tolerance:
                    raise WrongResultError(f"{self.name}: {name} is off by {error:.2g} of its norm")

        return timer.time_launches(compiled, calls, check)


W = TypeVar("W", bound=Workload)


def compile_chosen(listed: Iterable[W], patterns: list[str], arch: str) -> Iterator[tuple[W, Compiled]]:
    def build(work: W) -> Compiled:
        return compile_program(work.program, work.arguments.split(), work.fast, arch=arch)

    chosen = [each for each in listed if any(map(partial(fnmatch, each.name), patterns or ["*"]))]
    with ThreadPoolExecutor(8) as pool:
        yield from zip(chosen, pool.map(build, chosen), strict=True)
