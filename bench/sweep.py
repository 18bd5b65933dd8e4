"""Times each case under the schedules around the one that the heuristics choose."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench.buffers import buffers
from bench.driver import Device, Loaded
from bench.launches import Compiled, compile_frit
from bench.stopwatch import Stopwatch
from bench.suite import Case

RULES = "rules"


def neighbours(case: Case) -> list[tuple[str, int]]:
    """Values for one field of the config at a time. Most cases ignore some of them."""
    if case.is_product:
        return []
    row_threads = [n for n in (8, 16, 32, 64, 128, 256, 512) if 4 * n <= case.width and min(case.width / 128, 128) <= n]
    return [
        *(("threads", count) for count in (64, 128, 256, 512)),
        *(("unroll", count) for count in (1, 2, 4)),
        *(("tile_threads", count) for count in row_threads),
    ]


def schedules(case: Case, arch: str) -> dict[str, Compiled]:
    """The rules' own, and each neighbour that gives other code."""
    found = {RULES: compile_frit(case, arch)}
    with ThreadPoolExecutor(8) as pool:
        jobs = {
            f"{key}={value}": pool.submit(compile_frit, case, arch, (key, value)) for key, value in neighbours(case)
        }
    for name, job in jobs.items():
        if all(job.result().cubin != other.cubin for other in found.values()):
            found[name] = job.result()
    return found


def sweep_case(stopwatch: Stopwatch, case: Case) -> str:
    device = stopwatch.device
    found = schedules(case, device.arch)
    tensors, workspace_bytes = found[RULES].tensors, max(each.workspace_bytes for each in found.values())
    with ExitStack() as stack:
        sets = [
            stack.enter_context(buffers(device, case, tensors, workspace_bytes)) for _ in range(stopwatch.calls(case))
        ]
        times = {name: stopwatch.time_calls(Loaded(device, compiled).launch, sets) for name, compiled in found.items()}
    copy = stopwatch.time_copy(case, found[RULES])
    if device.is_simulated:
        return f"ran {', '.join(times)}"
    own = times.pop(RULES)
    others = ", ".join(f"{name} {times[name] / own:.2f}" for name in sorted(times, key=lambda name: times[name]))
    return f"{own:.2f} us, {100 * copy / own:.0f}% of the copy's rate; {others}"


def sweep(device_name: str, cases: list[Case], seconds: float) -> int:
    stopwatch, end, failures = Stopwatch(Device(device_name)), time.monotonic() + seconds, 0
    if stopwatch.device.is_simulated:
        print("A dry run: nothing is timed.")
    else:
        print(f"{stopwatch.device.model}: the rules' time, then each neighbour's as a multiple of it, fastest first.")
    for case in sorted(cases, key=lambda case: -case.tokens):
        try:
            line = sweep_case(stopwatch, case) if time.monotonic() < end else "no time"
        except RuntimeError as error:
            line, failures = f"FAILED: {error}", failures + 1
        print(f"{case.label}: {line}", flush=True)
    return 1 if failures else 0
