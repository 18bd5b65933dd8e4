"""frit's benchmarks. docs/performance.md gives their methods."""

import argparse
import sys
from dataclasses import replace

from bench import proxies
from bench.check import check
from bench.driver import Device
from bench.launches import compile_frit
from bench.suite import Case, select
from bench.table import table


def contenders(args: argparse.Namespace) -> list[tuple[str, Case, proxies.Compiler]]:
    found: list[tuple[str, Case, proxies.Compiler]] = []
    for case in select(args.cases, args.tokens):
        found.append(("frit", case, compile_frit))
        if args.fast:
            found.append(("frit fast", replace(case, fast=True), compile_frit))
    return found


def show_proxies(args: argparse.Namespace) -> int:
    device, rows = Device("sim"), []
    for who, case, compiler in contenders(args):
        figures = proxies.measure(device, case, compiler)
        rows.append([case.name, who, str(case.tokens), *(cell(figures) for cell in proxies.COLUMNS.values())])
    print(table(["case", "code", "tokens", *proxies.COLUMNS], rows, text_columns=2))
    return 0


def show_listings(args: argparse.Namespace) -> int:
    print(*(proxies.listing(case, compiler(case)) for _, case, compiler in contenders(args)), sep="\n\n")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    commands = parser.add_subparsers(required=True)
    cases = argparse.ArgumentParser(add_help=False)
    cases.add_argument("cases", nargs="*", help="families, patterns such as 'softmax/4*', or 'five'; by default all")
    cases.add_argument("--tokens", type=int, nargs="+", default=[], help="token counts")
    codes = argparse.ArgumentParser(add_help=False)
    codes.add_argument("--fast", action="store_true", help="also with frit's fast option")

    command = commands.add_parser("proxies", parents=[cases, codes], help="instructions, bytes and registers")
    command.set_defaults(run=show_proxies)
    command = commands.add_parser("listing", parents=[cases, codes], help="machine code, with what is counted")
    command.set_defaults(run=show_listings)
    command = commands.add_parser("check", help="hold the proxies to their targets and to the baseline")
    command.add_argument("--update", action="store_true", help="record the present figures as the baseline")
    command.set_defaults(run=lambda args: check(args.update))

    args = parser.parse_args()
    return int(args.run(args))


if __name__ == "__main__":
    sys.exit(main())
