"""Turns a Python function into program text."""

import ast
import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

from frit._constants import literal
from frit._results import Error


class Source:
    """A function's text, and the constants and frit functions around it as they were when it was defined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        lines, self._first_line = _read_lines(function)
        # The `if` lets a nested function keep its indent.
        self._lines = ["if 1:\n" if lines[0][0].isspace() else "\n", *lines]
        statement = ast.parse("".join(self._lines)).body[0]
        definition = statement.body[0] if isinstance(statement, ast.If) else statement
        if not isinstance(definition, ast.FunctionDef) or definition.args.vararg or definition.args.kwarg:
            raise Error(f"{function.__name__} must be a plain def, with no *args or **kwargs")
        self._definition = definition
        names = (node for part in definition.body for node in ast.walk(part) if isinstance(node, ast.Name))
        self.names_read = dict.fromkeys(name.id for name in names)
        visible = _visible_values(function)
        outer = {name: _usable(visible[name]) for name in self.names_read if name in visible}
        self._outer = {name: value for name, value in outer.items() if value}
        parameters = inspect.signature(function).parameters.values()
        self._defaults = {parameter.name: literal(parameter.default) for parameter in parameters}

    def as_program(self) -> str:
        """The body, with its lines and columns as in the file, so that an error points at the right place."""
        first = self._definition.body[0]
        opening = self._lines[first.lineno - 1].encode()
        before, after = opening[: first.col_offset].decode(), opening[first.col_offset :].decode()
        indent = before if before.isspace() else " " * len(before)
        prelude = [f"{indent}{line}\n" for line in self._prelude()]
        lines_above = self._first_line + first.lineno - 3
        return "".join([*prelude, "\n" * (lines_above - len(prelude)), indent, after, *self._lines[first.lineno :]])

    def _as_definition(self, name: str) -> list[str]:
        """A def that holds all it needs, since two functions may mean different things by one name."""
        arguments = copy.deepcopy(self._definition.args)
        positional = arguments.posonlyargs + arguments.args
        for parameter in positional + arguments.kwonlyargs:
            parameter.annotation = None

        def default(parameter: ast.arg, written: ast.expr) -> ast.expr:
            return ast.Name(self._defaults[parameter.arg] or ast.unparse(written))

        arguments.defaults = list(
            map(default, positional[len(positional) - len(arguments.defaults) :], arguments.defaults)
        )
        body = self._prelude() + "\n".join(map(ast.unparse, self._definition.body)).split("\n")
        return [f"def {name}({ast.unparse(arguments)}):", *(f"    {line}" for line in body)]

    def _prelude(self) -> list[str]:
        lines = []
        for name, value in self._outer.items():
            lines += value._as_definition(name) if isinstance(value, Source) else [f"{name} = {value}"]
        return lines


def _usable(value: object) -> "str | Source | None":
    """A constant's text or a frit function's source. Nothing else is kept, so that a Source can be pickled."""
    source = getattr(value, "_source", None)
    return source if isinstance(source, Source) else literal(value)


def _read_lines(function: Callable[..., Any]) -> tuple[list[str], int]:
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise TypeError(f"frit.jit takes a function made by def, not {function!r}; for text, use frit.compile")
    try:
        return inspect.getsourcelines(function)
    except OSError:
        raise Error(f"Python has not kept the source of {function.__name__}; use a file, or frit.compile") from None


def _visible_values(function: Callable[..., Any]) -> dict[str, Any]:
    code = function.__code__
    hidden = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    values = {name: value for name, value in function.__globals__.items() if name not in hidden}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values
