"""frit's benchmarks. docs/performance.md gives their methods."""

import argparse
import json
import os
import sys
from dataclasses import astuple, replace
from itertools import product
from pathlib import Path

from bench import floor_report, proxies
from bench.check import check
from bench.compare import compare
from bench.draws import KINDS
from bench.driver import Device
from bench.floor import time_floor
from bench.inductor import compare_with_inductor
from bench.launches import ask_frit, compile_frit, compile_program
from bench.probe import probe
from bench.products import measure_loop
from bench.ranking import ranking
from bench.search import search
from bench.suite import Case, select
from bench.sweep import sweep
from bench.table import table

BEHIND = 1.02  # times Triton's floor


def contenders(args: argparse.Namespace) -> list[tuple[str, Case, proxies.Compiler]]:
    found: list[tuple[str, Case, proxies.Compiler]] = []
    for case in select(args.cases, args.tokens):
        if case.is_tiled_product and not args.cases:
            continue
        found.append(("frit", case, compile_frit))
        if args.fast:
            found.append(("frit fast", replace(case, fast=True), compile_frit))
        if args.triton:
            from bench import triton_peer

            if triton_peer.recipe(case):
                found.append(("Triton", case, triton_peer.compile_triton))
    return found


def show_proxies(args: argparse.Namespace) -> int:
    device, rows = Device("sim"), []
    for who, case, compiler in contenders(args):
        figures = proxies.measure(device, case, compiler)
        rows.append([case.label, who, *(cell(figures) for cell in proxies.COLUMNS.values())])
    print(table(["case", "code", *proxies.COLUMNS], rows, text_columns=3))
    return 0


def show_floor(args: argparse.Namespace) -> int:
    try:
        floor = time_floor(compile_program(args.program, args.inputs, args.fast))
    except (RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        return 2
    print(json.dumps(floor_report.describe(floor)) if args.json else floor_report.report(floor))
    return 0


def show_behind(args: argparse.Namespace) -> int:
    from bench import triton_peer

    cases, rows = list(filter(triton_peer.has_kernel, select(args.cases, args.tokens))), []
    for case in cases:
        ours = proxies.case_floor(replace(case, fast=args.fast), compile_frit)
        theirs = proxies.case_floor(case, triton_peer.compile_triton)
        if ours.microseconds > BEHIND * theirs.microseconds:
            figures = ours.ratio, theirs.ratio, ours.microseconds / theirs.microseconds
            rows.append([case.label, ours.bound, theirs.bound, *(f"{each:.3f}" for each in figures)])
    if rows:
        print(table(["case", "bound", "Triton's", "floor/ideal", "Triton's", "frit/Triton"], rows, text_columns=3))
    print(f"In {len(rows)} of {len(cases)} cases, frit's floor is over {BEHIND} times Triton's.")
    return 1 if rows else 0


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def show_loops(args: argparse.Namespace) -> int:
    rows = []
    for case, arch in product([case for case in select([], []) if case.is_tiled_product], args.arch):
        loops = {"frit": measure_loop(case, arch, compile_frit)}
        if arch == "sm_90" and "e4m3" in case.family:
            loops["frit, fast"] = measure_loop(replace(case, fast=True), arch, compile_frit)
        if args.triton:
            from bench import triton_peer

            if triton_peer.has_kernel(case, arch):
                loops["Triton"] = measure_loop(case, arch, triton_peer.compile_triton)
        rows += [[case.name, arch, who, *map(str, astuple(loop))] for who, loop in loops.items()]
    header = ["case", "chip", "code", "a trip", "tensor-core", "/2,048 multiplies", "regs", "local", "conflicts"]
    print(table(header, rows, text_columns=3))
    return 0


def show_product_times(args: argparse.Namespace) -> int:
    from bench.product_times import time_products

    return time_products(args.device, args.names)


def show_attention_times(args: argparse.Namespace) -> int:
    from bench.attention_times import time_attention

    return time_attention(args.device, args.names)


def show_listings(args: argparse.Namespace) -> int:
    print(*(proxies.listing(case, compiler(case)) for _, case, compiler in contenders(args)), sep="\n\n")
    return 0


def show_compile_times(args: argparse.Namespace) -> int:
    from bench import triton_peer

    rows = []
    for case in filter(triton_peer.recipe, select(args.cases or ["five"], args.tokens)):
        ours = ask_frit(case, arch="sm_90", timed_compiles=args.repeats)
        theirs = triton_peer.compile_milliseconds(case, args.repeats)
        rows.append([case.name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])
    print(table(["case", "frit, ms", "Triton, ms", "ratio"], rows))
    return 0


def show_launch_times(args: argparse.Namespace) -> int:
    from bench import python_launch

    return python_launch.show_launch_times()


def timed_cases(args: argparse.Namespace) -> list[Case]:
    if args.device.startswith("cuda") or args.tokens:
        return select(args.cases, args.tokens, every_size=True)
    # A dry run is small. A product's weights do not shrink with the tokens.
    return [replace(case, width=512) if case.is_product else case for case in select(args.cases, [3])]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    commands = parser.add_subparsers(required=True)
    cases = argparse.ArgumentParser(add_help=False)
    cases.add_argument("cases", nargs="*", help="families, patterns such as 'softmax/4*', or 'five'; by default all")
    cases.add_argument("--tokens", type=int, nargs="+", default=[], help="token counts")
    codes = argparse.ArgumentParser(add_help=False)
    codes.add_argument("--fast", action="store_true", help="also with frit's fast option")
    codes.add_argument("--triton", action="store_true", help="also the Triton kernel")
    placed = argparse.ArgumentParser(add_help=False)
    placed.add_argument("--device", default="cuda", help="cuda, cuda:N, or sim for a dry run")
    timed = argparse.ArgumentParser(add_help=False, parents=[placed])
    timed.add_argument("--seconds", type=float, default=3600, help="cases that do not fit in this time are left out")

    fast = argparse.ArgumentParser(add_help=False)
    fast.add_argument("--fast", action="store_true", help="with frit's fast option")
    drawn = argparse.ArgumentParser(add_help=False)
    drawn.add_argument("--seed", type=int, default=0)
    drawn.add_argument("--count", type=positive, default=100)
    drawn.add_argument("--device", default="", help="cuda or cuda:N, to take times there instead of floors")

    command = commands.add_parser("floor", parents=[fast], help="a program's time floor on an H100, and its causes")
    command.add_argument("program", help="its text, or the path of a .frit file")
    views = "as for frit run, or a view such as 'x=bf16[64,4100][:,1:4097].T'"
    command.add_argument("--in", dest="inputs", nargs="+", action="extend", default=[], metavar="ARG", help=views)
    command.add_argument("--json", action="store_true")
    command.set_defaults(run=show_floor)
    command = commands.add_parser("search", parents=[fast, drawn], help="drawn programs' time floors, worst first")
    command.add_argument("--kind", nargs="+", default=[], choices=[kind.__name__ for kind in KINDS])
    command.add_argument("--worst", type=positive, default=10, help="how many to list")
    command.add_argument("--jobs", type=positive, default=os.cpu_count())
    command.add_argument("--json", action="store_true", help="print one object a line, for each program")
    command.set_defaults(run=lambda a: search(a.seed, a.count, a.kind, a.fast, a.worst, a.jobs, a.json, a.device))
    command = commands.add_parser("ranking", parents=[drawn], help="the cost model's order of drawn programs' configs")
    command.set_defaults(run=lambda args: ranking(args.seed, args.count, args.device))
    command = commands.add_parser("behind", parents=[cases, fast], help="the cases whose floor is above Triton's")
    command.set_defaults(run=show_behind)
    command = commands.add_parser("proxies", parents=[cases, codes], help="floors, instructions, bytes and registers")
    command.set_defaults(run=show_proxies)
    command = commands.add_parser("products", help="the main loops of large matrix products")
    command.add_argument("--arch", nargs="+", default=["sm_80", "sm_89", "sm_90"])
    command.add_argument("--triton", action="store_true", help="also the Triton kernel")
    command.set_defaults(run=show_loops)
    named = argparse.ArgumentParser(add_help=False, parents=[placed])
    named.add_argument("names", nargs="*", help="patterns such as 'decode*'; by default all")
    command = commands.add_parser("product-times", parents=[named], help="GPU times of models' matrix products")
    command.set_defaults(run=show_product_times)
    command = commands.add_parser("attention-times", parents=[named], help="GPU times of attention, beside PyTorch's")
    command.set_defaults(run=show_attention_times)
    command = commands.add_parser("listing", parents=[cases, codes], help="machine code, with what is counted")
    command.set_defaults(run=show_listings)
    command = commands.add_parser("check", help="hold the proxies to their targets and to the baseline")
    command.add_argument("--update", action="store_true", help="record the present figures as the baseline")
    command.set_defaults(run=lambda args: check(args.update))
    command = commands.add_parser("compile", parents=[cases], help="cold compile times, beside Triton's")
    command.add_argument("--repeats", type=int, default=7)
    command.set_defaults(run=show_compile_times)
    command = commands.add_parser("launch", help="the host's time for a launch from Python")
    command.set_defaults(run=show_launch_times)
    command = commands.add_parser(
        "compare", parents=[cases, timed], help="GPU times, beside PyTorch, Triton and a copy"
    )
    command.add_argument("--out", type=Path, default=Path("comparison"), help="written as OUT.md and OUT.svg")
    command.set_defaults(run=lambda args: compare(args.device, timed_cases(args), args.seconds, args.out))
    command = commands.add_parser("sweep", parents=[cases, timed], help="GPU times under neighbouring schedules")
    command.set_defaults(run=lambda args: sweep(args.device, timed_cases(args), args.seconds))
    command = commands.add_parser("inductor", parents=[placed], help="models under torch.compile, beside Inductor")
    command.add_argument("models", nargs="*", help="by default all")
    command.set_defaults(run=lambda args: compare_with_inductor(args.models, args.device))
    command = commands.add_parser("probe", parents=[placed], help="whether a GPU does what frit assumes of it")
    command.set_defaults(run=lambda args: probe(args.device))

    args = parser.parse_args()
    return int(args.run(args))


if __name__ == "__main__":
    sys.exit(main())
