"""Turns a Python function into program text."""

import ast
import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from frit import _native
from frit._constants import literal
from frit._results import Error

# A name, then the attributes that are taken of it in turn.
Chain = tuple[str, ...]


class Source:
    """A function's text, and the constants and frit functions around it as they were when it was defined."""

    def __init__(self, function: Callable[..., Any], callers: tuple[object, ...] = ()) -> None:
        lines, self._first_line = _read_lines(function)
        # The `if` lets a nested function keep its indent.
        self._lines = ["if 1:\n" if lines[0][0].isspace() else "\n", *lines]
        statement = ast.parse("".join(self._lines)).body[0]
        definition = statement.body[0] if isinstance(statement, ast.If) else statement
        refusal = Error(f"{function.__name__} must be a plain def, with no *args, and no **kwargs that it reads")
        if not isinstance(definition, ast.FunctionDef) or definition.args.vararg:
            raise refusal
        self._definition = definition
        self.names_read = dict.fromkeys(node.id for node in _walk(definition.body) if isinstance(node, ast.Name))
        if definition.args.kwarg and definition.args.kwarg.arg in self.names_read:
            raise refusal
        called = {ast.unparse(node.func) for node in _walk(definition.body) if isinstance(node, ast.Call)}
        visible = _visible_values(inspect.unwrap(function))
        self._outer: dict[str, str | Source] = {}
        # Nothing else is kept, so that a Source can be pickled.
        for name in self.names_read:
            if name not in visible:
                continue
            value, running = visible[name], (function, *callers)
            is_helper = name in called and not _native.is_builtin(name) and not any(value is f for f in running)
            inlined = Source.of(value, running) if is_helper or hasattr(value, "_source") else None
            if usable := inlined or literal(value):
                self._outer[name] = usable
        parameters = inspect.signature(function).parameters.values()
        self.parameters = [parameter.name for parameter in parameters]
        self._defaults = {parameter.name: literal(parameter.default) for parameter in parameters}

    @staticmethod
    def of(function: object, callers: tuple[object, ...] = ()) -> "Source | None":
        """That of a frit function or a plain def. Any other decorator may change what a call does."""
        if isinstance(source := getattr(function, "_source", None), Source):
            return source
        if not inspect.isfunction(function) or hasattr(function, "__wrapped__") or function.__name__ == "<lambda>":
            return None
        return Source(function, callers)

    def attribute_chains(self) -> Iterator[tuple[Chain, bool]]:
        """Each longest chain in the body, even if it is just a name, and whether it is called."""
        nodes = list(_walk(self._definition.body))
        inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        return ((chain, node in called) for node in nodes if node not in inner and (chain := _chain(node)))

    def stored_chains(self) -> Iterator[Chain]:
        """Those that take a store, as self.cache does in self.cache[i] = v."""
        subscripts = (node for node in _walk(self._definition.body) if isinstance(node, ast.Subscript))
        return (chain for node in subscripts if isinstance(node.ctx, ast.Store) and (chain := _chain(node.value)))

    def as_program(self, renames: Mapping[Chain, str] = {}, definitions: Sequence[str] = ()) -> str:
        """The body, with its lines and columns as in the file, so that an error points at the right place."""
        lines = self._renamed(renames)
        first = self._definition.body[0]
        opening = lines[first.lineno - 1].encode()
        before, after = opening[: first.col_offset].decode(), opening[first.col_offset :].decode()
        indent = before if before.isspace() else " " * len(before)
        prelude = [f"{indent}{line}\n" for line in (*definitions, *self._prelude())]
        lines_above = self._first_line + first.lineno - 3
        return "".join([*prelude, "\n" * (lines_above - len(prelude)), indent, after, *lines[first.lineno :]])

    def _renamed(self, renames: Mapping[Chain, str]) -> list[str]:
        lines = [line.encode() for line in self._lines]
        nodes = [
            node for node in _walk(self._definition.body) if isinstance(node, ast.expr) and _chain(node) in renames
        ]
        for node in sorted(nodes, key=lambda node: -node.col_offset):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                raise Error(f"a program cannot assign to {ast.unparse(node)}; to change an array, store with [...]")
            if node.end_lineno != node.lineno:
                raise Error(f"{ast.unparse(node)} must be on one line")
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = (
                line[: node.col_offset] + renames[_chain(node)].encode() + line[node.end_col_offset :]
            )
        return [line.decode() for line in lines]

    def as_definition(self, name: str, renames: Mapping[Chain, str] = {}, is_bound: bool = False) -> list[str]:
        """A def that holds all it needs, since two functions may mean different things by one name."""
        arguments = copy.deepcopy(self._definition.args)
        arguments.kwarg = None
        if is_bound:
            del (arguments.posonlyargs or arguments.args)[0]
        positional = arguments.posonlyargs + arguments.args
        for parameter in positional + arguments.kwonlyargs:
            parameter.annotation = None

        def default(parameter: ast.arg, written: ast.expr) -> ast.expr:
            return ast.Name(self._defaults[parameter.arg] or ast.unparse(written))

        arguments.defaults = list(
            map(default, positional[len(positional) - len(arguments.defaults) :], arguments.defaults)
        )
        tree = ast.parse("".join(self._renamed(renames)))
        statements = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)).body
        body = self._prelude() + "\n".join(map(ast.unparse, statements)).split("\n")
        return [f"def {name}({ast.unparse(arguments)}):", *(f"    {line}" for line in body)]

    def _prelude(self) -> list[str]:
        lines = []
        for name, value in self._outer.items():
            lines += value.as_definition(name) if isinstance(value, Source) else [f"{name} = {value}"]
        return lines


def _walk(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all under them, but for what a raise holds, which a program does not read."""
    for node in nodes:
        yield node
        if not isinstance(node, ast.Raise):
            yield from _walk(list(ast.iter_child_nodes(node)))


def _chain(node: ast.AST) -> Chain:
    """Empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return (*start, node.attr) if (start := _chain(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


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
