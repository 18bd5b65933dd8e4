"""The time floor: a lower bound on a program's time on an H100, as docs/performance.md defines it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bench import h100, sass
from bench.graph import Indices
from bench.ideal import Ideal, ideal
from bench.launches import Compiled, Launch
from bench.tracing import WORK, Section, trace

# By Little's law, the time for which a load is in flight.
ROUND_TRIP_US = h100.FULL_RATE_BYTES_IN_FLIGHT * h100.MULTIPROCESSORS / h100.MEMORY_BYTES_PER_US


def summed(parts: Iterable[dict[int, float]]) -> dict[int, float]:
    total: dict[int, float] = defaultdict(float)
    for part in parts:
        for region, size in part.items():
            total[region] += size
    return dict(total)


class Kernel:
    def __init__(
        self, launch: Launch, sections: list[Section], cached: dict[int, float], least: dict[int, float]
    ) -> None:
        """By region: the bytes that earlier kernels left in the L2 cache, and those that this kernel must load."""
        self.launch, self.sections = launch, sections
        self.touched = summed(each.touched for each in sections)
        self.stored = summed(each.stored for each in sections)
        cold = summed(each.loaded for each in sections)
        self.loaded = {region: max(0, size - cached.get(region, 0)) for region, size in cold.items()}
        self.resident = min(launch.blocks, h100.MULTIPROCESSORS * h100.blocks_that_fit(launch))
        # Of each section, how often a block waits for memory.
        self.round_trips = [self.trips(each, cold) for each in sections]
        if any(each.traced_blocks < each.blocks for each in sections):  # a sample can miss where a tile is first loaded
            self.loaded |= {at: max(self.loaded[at], min(least[at], self.touched[at])) for at in least.keys() & cold}
        one_multiprocessor = max(
            self.busiest(lambda each: sum(each.touched.values()) + each.local_bytes),
            max((each.most_sectors for each in sections), default=0) * h100.SECTOR_BYTES,
        )
        instructions = max([self.busiest(lambda each: each.instructions), *(s.most_instructions for s in sections)])
        self.cycles = {
            "instructions": instructions / h100.ISSUES_PER_CYCLE,
            "special functions": self.busiest(lambda each: each.special) * 32 / h100.SPECIAL_THREADS_PER_CYCLE,
            "shared memory": self.busiest(lambda each: each.shared_passes),
        }
        waits = sum(each.blocks * trips for each, trips in zip(sections, self.round_trips, strict=True))
        self.bounds = {
            "memory": self.moved / h100.MEMORY_BYTES_PER_US,
            "latency": ROUND_TRIP_US * max([waits / max(self.resident, 1), *self.round_trips]),
            "one multiprocessor": one_multiprocessor / h100.MULTIPROCESSOR_BYTES_PER_CYCLE / h100.CYCLES_PER_US,
            "issue": max(self.cycles.values()) / h100.CYCLES_PER_US,
            "tensor cores": self.busiest(lambda s: s.tensor_flop) * h100.MULTIPROCESSORS / h100.TENSOR_FLOP_PER_US,
        }

    def trips(self, section: Section, cold: dict[int, float]) -> float:
        loaded = sum(size * self.loaded[region] / cold[region] for region, size in section.loaded.items() if size)
        # Nothing waits for a store, so stores count only as far as there are loads for them to follow.
        waiting = loaded + min(loaded, sum(section.stored.values()))
        return waiting / section.blocks / section.bytes_in_flight if section.bytes_in_flight else 0

    def busiest(self, total: Callable[[Section], float]) -> float:
        """The busiest multiprocessor's part of a total, if the blocks are dealt out as evenly as they can be."""
        whole_blocks = (total(s) / s.blocks * math.ceil(s.blocks / h100.MULTIPROCESSORS) for s in self.sections)
        return max([sum(map(total, self.sections)) / h100.MULTIPROCESSORS, *whole_blocks])

    def leaves_cached(self, before: dict[int, float]) -> dict[int, float]:
        """The bytes of each region that the next kernel finds in the L2 cache."""
        own = summed([self.loaded, self.stored])
        for kept in (summed([before, own]), own):
            if sum(kept.values()) <= h100.USABLE_L2_BYTES:
                return kept
        # The end of a large tensor is gone before the next kernel reaches it. A small result keeps its last part.
        share = max(h100.USABLE_L2_BYTES / self.moved, self.resident / self.launch.blocks)
        return {region: size * share for region, size in self.stored.items() if size <= h100.USABLE_L2_BYTES / 2}

    @property
    def moved(self) -> float:
        return sum(self.loaded.values()) + sum(self.stored.values())

    @property
    def bound(self) -> str:
        """The first of those that tie, within the error of sampling."""
        return next(name for name, time in self.bounds.items() if time >= 0.999 * max(self.bounds.values()))

    @property
    def microseconds(self) -> float:
        return h100.LAUNCH_US + max(self.bounds.values())


@dataclass(frozen=True)
class Floor:
    kernels: list[Kernel]
    ideal: Ideal
    names: list[str]  # of the tensors, then of the workspace

    @property
    def microseconds(self) -> float:
        """With nothing to launch, it is the ideal."""
        return sum(kernel.microseconds for kernel in self.kernels) or self.ideal.microseconds()

    def doubts(self) -> list[str]:
        """Signs that the trace lost its way, which would make the floor too low."""
        touched = summed(kernel.touched for kernel in self.kernels)
        found = [
            f"the trace touches only {touched.get(place + 1, 0) / size:.0%} of what is needed of {self.names[place]}"
            for place, size in summed([self.ideal.read, self.ideal.written]).items()
            if touched.get(place + 1, 0) < 0.9 * size
        ]
        guessed = sum(section.guessed_bytes for kernel in self.kernels for section in kernel.sections)
        if guessed > 0.01 * sum(touched.values()):
            found.append(f"{guessed / sum(touched.values()):.0%} of the addresses depend on data, and are guesses")
        return found

    @property
    def ratio(self) -> float:
        return self.microseconds / self.ideal.microseconds()

    @property
    def bound(self) -> str:
        """That of the longest kernel."""
        return max(self.kernels, key=lambda kernel: kernel.microseconds).bound if self.kernels else "memory"


def trace_kernels(compiled: Compiled, indices: dict[int, Indices], read: dict[int, float], work: int) -> list[Kernel]:
    code = sass.disassemble(compiled.cubin)
    traces = [(each, trace(code[each.name], each, indices, work)) for each in compiled.launches if each.blocks]
    readers = Counter(region for _, sections in traces for region in summed(each.loaded for each in sections))
    least = {region: size for region, size in read.items() if readers[region] == 1}
    kernels: list[Kernel] = []
    cached: dict[int, float] = {}
    for launch, sections in traces:
        kernel = Kernel(launch, sections, cached, least)
        kernels.append(kernel)
        cached = kernel.leaves_cached(cached)
    return kernels


def program_ideal(program: Compiled) -> Ideal:
    assert program.graph, "only frit's front end describes a program"
    views = {place: program.views[name] for place, name in enumerate(program.tensors) if name in program.views}
    return ideal(program.graph, views)


def time_floor(compiled: Compiled, program: Compiled | None = None, work: int = WORK) -> Floor:
    """For another compiler's kernels, `program` is frit's build for the same tensors, which says what they compute."""
    program = program or compiled
    assert program.graph, "only frit's front end describes a program"
    best = program_ideal(program)
    indices = {place + 1: each for place, each in program.graph.indices(len(program.tensors)).items()}
    read = {place + 1: size for place, size in best.read.items()}
    return Floor(trace_kernels(compiled, indices, read, work), best, [*program.tensors, "workspace"])
