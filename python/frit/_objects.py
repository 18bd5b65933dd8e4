"""Attributes of objects in a function's body, such as self.weight and self.proj(x).

Each becomes a name with _ for the dots. Data is then an argument of the program, and what is called becomes a def.
"""

import functools
import inspect
import numbers
import sys
from collections.abc import Mapping
from typing import Any

from frit._constants import literal
from frit._frameworks import framework_of
from frit._results import Error
from frit._source import Source

# A parameter's name, then attributes.
Path = tuple[str, ...]
MISSING = object()
MAX_DEPTH = 32


@functools.cache
def _may_have_attributes(kind: type) -> bool:
    plain = (numbers.Number, str, tuple, list, type, type(None))
    is_element_type = kind.__name__ == "dtype" or kind.__module__.split(".")[0] == "numpy"
    return not issubclass(kind, plain) and not is_element_type and framework_of(kind) is None


def is_object(value: object) -> bool:
    """Whether it is something that a program cannot take as an argument."""
    return value is not MISSING and _may_have_attributes(type(value))  # type: ignore[arg-type]


def fetch(roots: Mapping[str, Any], path: Path) -> Any:
    value = roots.get(path[0], MISSING)
    for name in path[1:]:
        value = getattr(value, name, MISSING)
    return value


def _identity(value: object) -> object:
    """What decides the text that a value leads to."""
    if not is_object(value):
        return None
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        return getattr(value, "__func__", value)
    return type(value)


def _spelling(function: object) -> str | None:
    """The name that a program has for a function of PyTorch."""
    name = getattr(function, "__name__", "")
    for prefix, module in ("F", "torch.nn.functional"), ("torch", "torch"):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{prefix}.{name}"
    return None


class Binding:
    """A function's text for objects that are built alike: of the same classes, holding the same functions."""

    def __init__(self, source: Source, roots: Mapping[str, Any]) -> None:
        self._names = set(roots)
        self._inputs: dict[str, Path] = {}
        self._identities: dict[Path, object] = {}
        self._definitions: dict[Path, list[str]] = {}
        renames = self._renames(source, {name: (name,) for name in roots}, roots, depth=0)
        self.text = source.as_program(renames, [line for lines in self._definitions.values() for line in lines])

    def fits(self, roots: Mapping[str, Any]) -> bool:
        return roots.keys() == self._names and all(
            _identity(fetch(roots, path)) is identity for path, identity in self._identities.items()
        )

    def arguments(self, roots: Mapping[str, Any]) -> dict[str, Any]:
        """One that is missing is an error only if the program reads it."""
        values = ((name, fetch(roots, path)) for name, path in self._inputs.items())
        return {name: tuple(v) if isinstance(v, list) else v for name, v in values if v is not MISSING}

    def _renames(
        self, source: Source, objects: dict[str, Path], roots: Mapping[str, Any], depth: int
    ) -> dict[Path, str]:
        """The name for each chain of attributes, as far as it stays among objects."""
        renames = {}
        for chain, is_called in source.attribute_chains():
            if chain[0] not in objects:
                continue
            path, length = objects[chain[0]], 1
            while is_object(value := self._seen(roots, path)) and length < len(chain):
                path, length = (*path, chain[length]), length + 1
            name = renames[chain[:length]] = "_".join(path)
            if not is_object(value):
                if self._inputs.setdefault(name, path) != path or name in source.names_read:
                    raise Error(f"{'.'.join(path)} goes by the name {name} in the program, which is taken")
            elif not is_called:
                raise Error(
                    f"{'.'.join(path)} is a {type(value).__name__}; a program can only call it, or read its data"
                )
            elif path not in self._definitions:
                self._definitions[path] = self._define(path, value, roots, depth + 1)
        return renames

    def _seen(self, roots: Mapping[str, Any], path: Path) -> Any:
        value = fetch(roots, path)
        self._identities[path] = _identity(value)
        return value

    def _define(self, path: Path, callee: Any, roots: Mapping[str, Any], depth: int) -> list[str]:
        name, shown = "_".join(path), ".".join(path)
        if depth > MAX_DEPTH:
            raise Error(f"{shown} calls itself; functions are inlined, so there is no recursion")
        if spelt := _spelling(callee):
            return [f"{name} = {spelt}"]
        if isinstance(callee, functools.partial) and not callee.args and (spelt := _spelling(callee.func)):
            keywords = {key: literal(value) for key, value in callee.keywords.items()}
            if None not in keywords.values():
                return [f"def {name}(*x): return {spelt}(*x{''.join(f', {k}={v}' for k, v in keywords.items())})"]
        if getattr(callee, "_forward_hooks", None) or getattr(callee, "_forward_pre_hooks", None):
            raise Error(f"{shown} has hooks, which a program would not run")
        if not inspect.isroutine(callee) and hasattr(callee, "forward"):
            path = (*path, "forward")
            callee = self._seen(roots, path)
        source = Source.of(getattr(callee, "__func__", callee))
        if source is None:
            raise Error(f"{shown} cannot be inlined; it must be a module, or a def with no decorator but frit.jit")
        if not inspect.ismethod(callee):
            return source.as_definition(name)
        owner = path[:-1] if callee.__self__ is fetch(roots, path[:-1]) else (*path, "__self__")
        renames = self._renames(source, {source.parameters[0]: owner}, roots, depth)
        return source.as_definition(name, renames, is_bound=True)
