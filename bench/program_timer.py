"""Times any compiled program on a device, on random data."""

from functools import cache

from bench.buffers import fill
from bench.driver import Device, Loaded
from bench.graph import Indices
from bench.launches import Compiled, compile_program
from bench.stopwatch import GRAPH_BYTES, MAX_CALLS, Stopwatch
from bench.suite import ELEMENT_BYTES

POOL_BYTES = 12 << 30
SIMULATED_POOL_BYTES = 64 << 20
ALIGNMENT = 1 << 10
# The factor is a prime, so the indices are distinct as far as the extent allows.
SPREAD_INDICES = "y = {type}(i64(arange(count)) * 2654435761 % extent + first)"


@cache
def index_filler(element_type: str, count: int, indices: Indices, arch: str) -> Compiled:
    extent, first = (indices.extent, 0) if indices.same is None else (1, indices.same)
    program = SPREAD_INDICES.format(type=element_type)
    return compile_program(program, [f"count={count}", f"extent={extent}", f"first={first}"], arch=arch)


class Pool:
    """Memory that is handed out in order, and taken back all at once."""

    def __init__(self, device: Device) -> None:
        self.size = SIMULATED_POOL_BYTES if device.is_simulated else POOL_BYTES
        self.start, self.used = device.allocate(self.size), 0

    def take(self, size: int) -> int:
        address = self.start + self.used
        self.used += size + -size % ALIGNMENT
        if self.used > self.size:
            raise RuntimeError(f"the tensors need over {self.size >> 20} MiB")
        return address


class ProgramTimer:
    """Inputs are cut from one pool of normal bf16 numbers, which read as ordinary f16 and f32 ones too."""

    def __init__(self, device: Device, replays: int = 5) -> None:
        self.device, self.stopwatch = device, Stopwatch(device, replays)
        self.random, self.written = Pool(device), Pool(device)
        fill(device, self.random.start, "bf16", self.random.size, 0)

    def place(self, compiled: Compiled) -> list[int]:
        """The addresses of one call's tensors, then that of its workspace."""
        assert compiled.graph, "only frit's front end describes a program"
        indices = compiled.graph.indices(len(compiled.tensors))
        inputs = {node.tensor for node in compiled.graph.nodes if node.op == "input"}
        addresses = []
        for place, (name, tensor) in enumerate(compiled.tensors.items()):
            width = ELEMENT_BYTES[tensor.type]
            size = compiled.views[name].span * width if name in compiled.views else tensor.bytes
            if place in inputs and place not in indices and place not in compiled.graph.results:
                addresses.append(self.random.take(size))
                continue
            addresses.append(self.written.take(size))
            if place in indices:
                filler = index_filler(tensor.type, size // width, indices[place], self.device.arch)
                Loaded(self.device, filler).launch([addresses[-1], 0])
            elif place in inputs:
                self.device.copy(addresses[-1], self.random.start, size)
        return [*addresses, self.written.take(compiled.workspace_bytes)]

    def time(self, compiled: Compiled) -> float:
        """Microseconds for one call."""
        self.random.used = self.written.used = 0
        sets = [self.place(compiled)]
        calls = 1 if self.device.is_simulated else min(GRAPH_BYTES // (self.random.used + self.written.used), MAX_CALLS)
        sets += [self.place(compiled) for _ in range(calls - 1)]
        return self.stopwatch.time_calls(Loaded(self.device, compiled).launch, sets)
