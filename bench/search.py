"""Looks for cliffs: drawn programs whose time floor, or whose time on a GPU, is far above the ideal."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial

from bench.draws import Drawn, draw
from bench.driver import Device
from bench.floor import program_ideal, time_floor
from bench.ideal import ideal
from bench.launches import Compiled, compile_program, read_graph
from bench.program_timer import ProgramTimer
from bench.table import table

LEAST_BYTES = 64e6
NEAR, FAR = 1.25, 3
ERROR = "error"  # in place of a bound


@dataclass(frozen=True)
class Finding:
    number: int
    kind: str
    command: str
    ratio: float  # the floor or the time over the ideal, which counts the second read of rows too long for the chip
    bound: str
    note: str = ""  # the error, if the program could not be compiled or traced; or else any doubts of the trace


def large_draw(seed: int, number: int) -> Drawn:
    drawn = (draw(seed, number, attempt) for attempt in itertools.count())
    return next(each for each in drawn if ideal(read_graph(each.program, each.arguments), {}).bytes >= LEAST_BYTES)


def examine(seed: int, fast: bool, number: int) -> Finding:
    drawn = large_draw(seed, number)
    finding = partial(Finding, number, drawn.kind, drawn.command + " --fast" * fast)
    try:
        floor = time_floor(compile_program(drawn.program, drawn.arguments, fast))
    except RuntimeError as error:
        return finding(float("inf"), ERROR, str(error))
    return finding(
        floor.microseconds / floor.ideal.microseconds(with_rereads=True), floor.bound, "; ".join(floor.doubts())
    )


def by_floor(seed: int, numbers: Iterable[int], fast: bool, jobs: int) -> Iterator[Finding]:
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(partial(examine, seed, fast), numbers)


def by_time(seed: int, numbers: Iterable[int], fast: bool, jobs: int, device: Device) -> Iterator[Finding]:
    def build(number: int) -> tuple[int, Drawn, Compiled]:
        drawn = large_draw(seed, number)
        return number, drawn, compile_program(drawn.program, drawn.arguments, fast, arch=device.arch)

    timer = ProgramTimer(device)
    with ThreadPoolExecutor(jobs) as pool:
        for number, drawn, compiled in pool.map(build, numbers):
            time = timer.time(compiled)
            ratio = time / program_ideal(compiled).microseconds(with_rereads=True)
            yield Finding(number, drawn.kind, drawn.command + " --fast" * fast, ratio, f"{time:.0f} us")


def summary(findings: Sequence[Finding], worst: int) -> str:
    def row(name: str, group: Sequence[Finding]) -> list[str]:
        near = sum(each.ratio <= NEAR for each in group) / len(group)
        return [name, str(len(group)), f"{near:.1%}", str(sum(each.ratio > FAR for each in group))]

    kinds = sorted({each.kind for each in findings})
    rows = [*(row(kind, [each for each in findings if each.kind == kind]) for kind in kinds), row("all", findings)]
    lines = [table(["kind", "programs", f"within {NEAR} of the ideal", f"over {FAR}"], rows), ""]
    ranked = sorted(findings, key=lambda each: -each.ratio)
    for each in ranked[:worst] + [each for each in ranked[worst:] if each.note]:
        lines += [f"{each.ratio:7.2f}  {each.bound:18}  {each.command}", *[f"{'':9}{each.note}"] * bool(each.note)]
    return "\n".join(lines)


def search(
    seed: int, count: int, kinds: Sequence[str], fast: bool, worst: int, jobs: int, as_json: bool, gpu: str = ""
) -> int:
    """It fails only if a program has no floor."""
    of_kind = (number for number in itertools.count() if not kinds or draw(seed, number).kind in kinds)
    numbers = itertools.islice(of_kind, count)
    findings = []
    for finding in by_time(seed, numbers, fast, jobs, Device(gpu)) if gpu else by_floor(seed, numbers, fast, jobs):
        findings.append(finding)
        if as_json:
            print(json.dumps(asdict(finding) | ({"ratio": None} if finding.bound == ERROR else {})), flush=True)
        elif sys.stderr.isatty():
            print(f"{len(findings)} of {count}", end="\r", file=sys.stderr)
    if not as_json:
        print(summary(findings, worst))
    return int(any(each.bound == ERROR for each in findings))
