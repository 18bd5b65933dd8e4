"""Measures on a GPU the rates that the time floor assumes in h100.py."""

from collections.abc import Iterator

from bench import h100
from bench.buffers import fill
from bench.driver import Device, Loaded
from bench.launches import Argument, Compiled, Launch, placeholder
from bench.stopwatch import Stopwatch

CLOCK_KHZ, MULTIPROCESSORS = 13, 16  # device attributes
LOADS = 4  # of 16 bytes, that a thread has in flight
PRODUCTS = 8  # that a warp has in flight
NEARLY = 0.9

# Runs `body` for each trip. Then it stores x if that has one unlikely value, so that no work can be dropped.
KERNEL = """.version 8.1
.target {arch}
.address_size 64
.visible .entry rate(.param .u64 data, .param .u32 vectors, .param .u32 trips) {{
  .reg .b32 x, i, t, n, all, left, v<16>; .reg .f32 s<32>; .reg .b64 p, a; .reg .pred q;
  ld.param.u64 p, [data]; cvta.to.global.u64 p, p; ld.param.u32 n, [vectors]; ld.param.u32 left, [trips];
  mov.u32 i, %ctaid.x; mov.u32 x, %ntid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, x, t;
  mov.u32 all, %nctaid.x; mul.lo.u32 all, all, x;
  {before}
again:
  .pragma "nounroll";
  {body}
  sub.u32 left, left, 1; setp.ne.u32 q, left, 0; @q bra again;
  {after}
  setp.eq.u32 q, x, 0x12345678; @q st.global.b32 [p], x;
}}"""


def registers(name: str, group: int) -> str:
    return "{" + ", ".join(f"{name}{4 * group + i}" for i in range(4)) + "}"


# The threads go round the vectors together, past the L1 cache.
READ = "".join(
    f"mul.wide.u32 a, i, 16; add.u64 a, p, a; ld.global.cg.v4.b32 {registers('v', load)}, [a];"
    "add.u32 i, i, all; setp.ge.u32 q, i, n; @q sub.u32 i, i, n;"
    for load in range(LOADS)
) + "".join(f"xor.b32 x, x, v{i};" for i in range(4 * LOADS))
MULTIPLY = {
    "before": "".join(f"cvt.rn.f32.u32 s{i}, {i};" for i in range(4 * PRODUCTS)),
    "body": "".join(
        f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {sums}, {{t, t, t, t}}, {{t, t}}, {sums};"
        for sums in (registers("s", each) for each in range(PRODUCTS))
    ),
    "after": "".join(f"mov.b32 t, s{i}; xor.b32 x, x, t;" for i in range(4 * PRODUCTS)),
}


class Meter:
    def __init__(self, device: Device) -> None:
        self.device, self.stopwatch = device, Stopwatch(device)
        self.multiprocessors = device.attribute(MULTIPROCESSORS)
        self.size = 1 << (16 if device.is_simulated else 29)
        self.data = device.allocate(self.size)
        fill(device, self.data, "f32", self.size, 0)

    def time(self, blocks: int, threads: int, size: int, trips: int, calls: int = 1, **code: str) -> float:
        """The microseconds of one launch. A dry run does one trip of one block."""
        if self.device.is_simulated:
            blocks, size, trips = 1, self.size, 1
        arch = f"sm_{min(int(self.device.arch[3:]), 90)}"
        ptx = KERNEL.format_map({"arch": arch, "before": "", "body": "", "after": ""} | code)
        arguments = [Argument(8, placeholder(0), True), Argument(4, size // 16), Argument(4, trips)]
        launch = Launch("rate", blocks, threads, arguments, 0, 0, 0)
        loaded = Loaded(self.device, Compiled("", ptx, ptx.encode(), {}, 0, [launch]))
        return self.stopwatch.time_calls(loaded.launch, [[self.data]] * calls)

    def read_rate(self, blocks: int, threads: int, size: int, total: int) -> float:
        """Bytes a microsecond, of reading `total` bytes by going round the first `size`."""
        each_trip = blocks * threads * LOADS * 16
        trips = max(1, total // each_trip)
        return trips * each_trip / self.time(blocks, threads, size, trips, body=READ)


def rates(device: Device) -> Iterator[tuple[str, float, float]]:
    """What each constant is, its value here, and its value in the floor."""
    meter = Meter(device)
    chip, total = meter.multiprocessors, 4 << 30
    yield "a launch in a graph, us", meter.time(1, 32, 0, 1, calls=64), h100.LAUNCH_US

    by_kib = {kib: meter.read_rate(chip, kib * 1024 // (LOADS * 16), meter.size, total) for kib in range(8, 65, 8)}
    best = max(*by_kib.values(), meter.read_rate(2 * chip, 1024, meter.size, total))
    yield "reading memory, TB/s", best / 1e6, h100.MEMORY_BYTES_PER_US / 1e6
    enough = min((kib for kib, rate in by_kib.items() if rate >= NEARLY * best), default=128)
    yield f"in flight for {NEARLY:.0%} of that, KiB a multiprocessor", enough, h100.FULL_RATE_BYTES_IN_FLIGHT / 1024

    by_size = {size: meter.read_rate(chip, 1024, size * 1_000_000, total) for size in range(5, 130, 5)}
    usable = max(size for size, rate in by_size.items() if rate >= NEARLY * max(by_size.values()))
    yield f"read again at {NEARLY:.0%} of the L2 cache's rate, MB", usable, h100.USABLE_L2_BYTES / 1e6

    cycles_per_us = device.attribute(CLOCK_KHZ) / 1000 or h100.CYCLES_PER_US
    alone = meter.read_rate(1, 1024, 1 << 20, 1 << 28) / cycles_per_us
    yield "one multiprocessor, bytes a cycle", alone, h100.MULTIPROCESSOR_BYTES_PER_CYCLE

    if int(device.arch[3:]) >= 80:
        blocks, threads, trips = 2 * chip, 256, 4096
        flop = blocks * threads // 32 * trips * PRODUCTS * 2 * 16 * 8 * 16
        rate = flop / meter.time(blocks, threads, 0, trips, 1, **MULTIPLY)
        yield "mma.sync, TFLOP/s", rate / 1e6, h100.MMA_SYNC_SHARE * h100.TENSOR_FLOP_PER_US / 1e6
    device.free(meter.data)
