"""Times work on a device under graph replay, with nothing of its data in the cache."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_float
from typing import TypeVar

from bench.buffers import fill
from bench.driver import L2_BYTES, Device
from bench.suite import Case

T = TypeVar("T")
GRAPH_BYTES = 1 << 30
MAX_CALLS = 32


class Stopwatch:
    """A graph holds several calls, each on buffers of its own. Before each replay a large copy empties the L2 cache,
    which also keeps the GPU busy while the host queues the graph."""

    def __init__(self, device: Device, replays: int = 15) -> None:
        self.device = device
        self.replays = 1 if device.is_simulated else replays
        self.flush_bytes = 1024 if device.is_simulated else 2 * device.attribute(L2_BYTES)
        self.flush_area = device.allocate(2 * self.flush_bytes)
        fill(device, self.flush_area, "f32", self.flush_bytes, 0)

    def calls(self, case: Case) -> int:
        return self.calls_on(sum(tensor.bytes for tensor in case.inputs().values()))

    def calls_on(self, size: int) -> int:
        return 1 if self.device.is_simulated else min(max(GRAPH_BYTES // size, 2), MAX_CALLS)

    def time_replays(self, replay: Callable[[], object]) -> float:
        """The median microseconds of a replay on the device's stream. The first is a warm-up."""
        device, times = self.device, []
        start, end = device.create("cuEventCreate", 0), device.create("cuEventCreate", 0)
        device.synchronise()
        for _ in range(self.replays + 1):
            device.copy(self.flush_area + self.flush_bytes, self.flush_area, self.flush_bytes)
            device.call("cuEventRecord", start, device.stream)
            replay()
            device.call("cuEventRecord", end, device.stream)
            device.call("cuEventSynchronize", end)
            milliseconds = c_float()
            device.call("cuEventElapsedTime", byref(milliseconds), start, end)
            times.append(1000 * milliseconds.value)
        for event in (start, end):
            device.call("cuEventDestroy_v2", event)
        return statistics.median(times[1:])

    def time_calls(self, call: Callable[[T], object], sets: Sequence[T]) -> float:
        """Microseconds for one call, which queues its work on the device's stream."""
        with self.device.captured(lambda: [call(each) for each in sets]) as replay:
            return self.time_replays(replay) / len(sets)

    def time_copy(self, size: int) -> float:
        """Of a copy that moves this many bytes, half of them in and half out."""
        device, half = self.device, size // 2
        with ExitStack() as stack:

            def filled() -> int:
                address = device.allocate(half)
                stack.callback(device.free, address)
                fill(device, address, "bf16", half, 0)  # memory that was never written may be quicker to read
                return address

            pairs = [(filled(), filled()) for _ in range(self.calls_on(half))]
            return self.time_calls(lambda pair: device.copy(*pair, half), pairs)
