"""`frit audit` and `frit convert` for ONNX models, with the options of tools/cli/narrow.cpp."""

import argparse
import collections
import json
import math
import os
import sys
from collections.abc import Iterable
from typing import NoReturn

from frit import _native
from frit._narrowing import check_no_scaling, is_onnx_path, require_onnx
from frit._results import Error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see '{self.prog} --help'")


def _parser(command: str) -> _Parser:
    parser = _Parser(prog=f"frit {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--to")
    parser.add_argument("--inputs", action="append", default=[])
    if command == "audit":
        parser.add_argument("--html")
        parser.add_argument("--max-error")
        parser.add_argument("--all", action="store_true")
        parser.add_argument("--json", action="store_true")
    else:
        parser.add_argument("-o", "--out")
        parser.add_argument("--scaling", default="none")
        parser.add_argument("--underflow", default="gradual")
        parser.add_argument("--saturate", action="store_true")
        parser.add_argument("--keep", action="append", default=[])
    return parser


def run_if_onnx(words: list[str]) -> int | None:
    """The exit status, or None if these words are for the native program."""
    if words[:1] not in (["audit"], ["convert"]) or {"-h", "--help"} & set(words) or not any(map(is_onnx_path, words)):
        return None
    parser = _parser(words[0])
    try:
        options = parser.parse_intermixed_args(words[1:])
        if not any(map(is_onnx_path, options.files)):
            return None
        if len(options.files) > 1:
            parser.error("an ONNX model must be the only FILE")
        for name in ("to", "out"):
            if not getattr(options, name, True):
                parser.error(f"--{name} is required")
        require_onnx()
        (_audit if words[0] == "audit" else _convert)(options)
    except Error as error:
        print(f"frit: {error}", file=sys.stderr)
        return 2 if error.kind == "input" else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _error_limit(text: str | None) -> float:
    try:
        if (limit := math.inf if text is None else float(text)) >= 0:
            return limit
    except ValueError:
        pass
    raise Error(f"--max-error takes a number such as 0.001, not '{text}'")


def _audit(options: argparse.Namespace) -> None:
    from frit._onnx_files import files_of, load_model
    from frit._onnx_narrowing import audit_onnx

    path, limit = options.files[0], _error_limit(options.max_error)
    if options.html is not None:
        inputs = [os.fsencode(file) for file in (*files_of(path, load_model(path)), *options.inputs)]
        _native.check_output(os.fsencode(options.html), inputs)
    report = audit_onnx(path, options.to, options.inputs)
    if options.html is not None:
        _native.write_file(os.fsencode(options.html), report.html().encode())
    print(report.json() if options.json else report.table() if options.all else report.brief(), end="", flush=True)
    errors = [math.inf if row["error"] is None else row["error"] for row in json.loads(report.json())["tensors"]]
    if failures := sum(error > limit for error in errors):
        raise Error(f"the error is over {limit:g} in {failures} of {len(errors)} tensors", "system")


def _convert(options: argparse.Namespace) -> None:
    from frit._onnx_narrowing import convert_onnx

    def list_reasons(reasons: Iterable[str], what: str) -> None:
        for reason, count in collections.Counter(reasons).most_common():
            print(f"  {count} {what}: {reason}")

    check_no_scaling(options.scaling, "an ONNX model")
    done = convert_onnx(
        options.files[0],
        options.to,
        options.out,
        underflow=options.underflow,
        saturate=options.saturate,
        keep=options.keep,
        samples=options.inputs,
    )
    name = os.fsencode(options.out).decode(errors="backslashreplace")
    print(f"{name}: {done.narrowed} narrowed, {len(done.kept)} kept")
    list_reasons(done.kept.values(), "kept")
    print(f"Its nodes: {done.narrow_nodes} narrowed, {len(done.wide_nodes)} kept in f32")
    list_reasons(done.wide_nodes, "kept")
    if not options.inputs and done.narrow_nodes:
        print("Activations were not checked; with --inputs, nodes that overflow on your samples stay wide too.")
