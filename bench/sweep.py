"""Times each case under the schedules around the one that the heuristics choose."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

from bench.driver import Device
from bench.launches import Compiled, Config, compile_program
from bench.program_timer import ProgramTimer
from bench.suite import Case

RULES = "rules"


def schedules(pool: Executor, program: str, arguments: Sequence[str], arch: str) -> dict[str, Compiled]:
    """The rules' own, and each neighbour that gives other code, in the cost model's order."""

    def build(changes: Config) -> Compiled:
        return compile_program(program, arguments, arch=arch, config=changes)

    found = {RULES: compile_program(program, arguments, arch=arch, neighbours=True)}
    for changes, compiled in zip(found[RULES].neighbours, pool.map(build, found[RULES].neighbours), strict=True):
        if all(compiled.cubin != other.cubin for other in found.values()):
            found[" ".join(f"{key}={value}" for key, value in changes.items())] = compiled
    return found


def sweep_case(timer: ProgramTimer, pool: Executor, case: Case) -> str:
    found = schedules(pool, case.program, case.words(), timer.device.arch)
    times = {name: timer.time(compiled) for name, compiled in found.items()}
    if timer.device.is_simulated:
        return f"ran {', '.join(times)}"
    own = times.pop(RULES)
    others = ", ".join(f"{name} {times[name] / own:.2f}" for name in sorted(times, key=lambda name: times[name]))
    return f"{own:.2f} us; {others}"


def sweep(device_name: str, cases: list[Case], seconds: float) -> int:
    timer, end, failures = ProgramTimer(Device(device_name)), time.monotonic() + seconds, 0
    if timer.device.is_simulated:
        print("A dry run: nothing is timed.")
    else:
        print(f"{timer.device.model}: the rules' time, then each neighbour's as a multiple of it, fastest first.")
    with ThreadPoolExecutor() as pool:
        for case in sorted(cases, key=lambda case: -case.tokens):
            try:
                line = sweep_case(timer, pool, case) if time.monotonic() < end else "no time"
            except RuntimeError as error:
                line, failures = f"FAILED: {error}", failures + 1
            print(f"{case.label}: {line}", flush=True)
    return 1 if failures else 0
