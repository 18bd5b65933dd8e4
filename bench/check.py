"""Holds frit's deterministic figures to their targets and to a baseline."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from bench.driver import Device
from bench.launches import compile_frit
from bench.products import Loop, measure_loop
from bench.proxies import Figures, case_floor, measure
from bench.suite import FIVE, Case, select

BASELINE = Path(__file__).with_name("baseline.json")
LOWER_IS_BETTER = (
    *("floor", "kernels", "per_byte", "special", "shuffles", "barriers"),
    *("registers", "local_bytes", "traffic", "bank_conflicts", "per_multiplies"),
)
ENOUGH_KIB_IN_FLIGHT = 48  # to keep an H200's memory busy
ON_CHIP_ROW_BYTES = 227 * 1024  # the shared memory of one block on sm_90
FUSED_ROWS = ("rms_norm", "softmax", "silu_and_mul", "add_rms_norm_fp8", "add_rms_norm_fp8_group")
ROUTER_INSTRUCTIONS = 500  # for each token of 256 experts
LIKE_COST = 1.25
PRODUCT_ARCHS = ("sm_80", "sm_90")


def targets(case: Case, figures: Figures) -> Iterator[tuple[str, bool]]:
    if 2 * case.width <= ON_CHIP_ROW_BYTES:
        yield "bytes moved within 2% of the least", figures.traffic <= 1.02
    yield "no local memory", figures.local_bytes == 0
    if case.is_router:
        yield "one kernel", figures.kernels == 1
        yield "no block-wide barrier", figures.barriers == 0
        limit = ROUTER_INSTRUCTIONS * (1 if case.family == "router_deepseek" else LIKE_COST * max(1, case.width / 256))
        yield f"at most {limit:.0f} warp-instructions a token", figures.per_token <= limit
    else:
        yield "at most 5 instructions a byte", figures.per_byte <= 5
    if case.family == "blend":
        yield "only 16-byte accesses", figures.load_widths == figures.store_widths == [16]
        yield "at most 12 instructions an element", figures.per_element <= 12
    if case.family in FUSED_ROWS and case.width in (4096, 7168):
        yield "only 16-byte loads", figures.load_widths == [16]
        yield "no bank conflicts", figures.bank_conflicts == 0


def loop_targets(loop: Loop) -> Iterator[tuple[str, bool]]:
    yield "no local memory", loop.local_bytes == 0
    yield "no bank conflicts", loop.bank_conflicts == 0


def tracked(figures: Figures) -> dict[str, float]:
    values = {name: value for name, value in asdict(figures).items() if name in LOWER_IS_BETTER}
    return values | {"kib_in_flight": min(figures.kib_in_flight, ENOUGH_KIB_IN_FLIGHT)}


def regressions(now: dict[str, float], before: dict[str, float]) -> list[str]:
    return [
        f"{name} went from {before[name]} to {value}"
        for name, value in now.items()
        if (value > before[name] if name in LOWER_IS_BETTER else value < before[name])
    ]


def check(update: bool) -> int:
    """A target that the baseline lists as missed is reported, and does not fail the check."""
    device = Device("sim")
    cases = [case for case in select([], []) if not case.is_tiled_product]
    cases += [replace(case, fast=True) for case in cases if case.name in FIVE]
    measured = [(case, measure(device, case, compile_frit)) for case in cases]
    missed = [f"{case.label}: {goal}" for case, figures in measured for goal, met in targets(case, figures) if not met]
    now = {case.label: tracked(figures) for case, figures in measured}
    for case, arch in product([case for case in select([], []) if case.is_tiled_product], PRODUCT_ARCHS):
        label, loop = f"{case.label} {arch}", measure_loop(case, arch, compile_frit)
        missed += [f"{label}: {goal}" for goal, met in loop_targets(loop) if not met]
        now[label] = {name: value for name, value in asdict(loop).items() if name in LOWER_IS_BETTER}
        if arch == "sm_90":
            now[label]["floor"] = round(case_floor(case, compile_frit).ratio, 2)
    compiler = compile_frit(cases[0]).compiler
    if update:
        rows = ",\n".join(f"  {json.dumps(label)}: {json.dumps(values)}" for label, values in now.items())
        head = f'"compiler": {json.dumps(compiler)},\n"missed": {json.dumps(missed, indent=2)}'
        BASELINE.write_text(f'{{\n{head},\n"figures": {{\n{rows}\n}}\n}}\n')

    baseline = json.loads(BASELINE.read_text())
    faults = [f"missed: {miss}" for miss in missed if miss not in baseline["missed"]]
    if compiler != baseline["compiler"]:
        print(f"The baseline is for {baseline['compiler']} and this is {compiler}: only the targets are checked.")
    else:
        for label, values in now.items():
            before = baseline["figures"].get(label)
            faults += [f"{label}: {each}" for each in (regressions(values, before) if before else ["no baseline"])]
    print(*(f"known miss: {miss}" for miss in missed if miss in baseline["missed"]), *faults, sep="\n")
    print(f"{len(now)} cases, {len(faults)} faults")
    if faults:
        print("If the change is meant, record it with: python3 -m bench check --update")
    return 1 if faults else 0
