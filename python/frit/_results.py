"""What comes back from the native module."""

import collections
import dataclasses
import functools
import inspect
import warnings
from typing import Any, Literal

from frit import _native


class Error(Exception):
    """A fault in a program or its arguments ("input"), in the machine ("system") or in frit ("internal").

    `line` and `column` are its place in the program's text, counted from 1, or 0 where it has none.
    """

    __module__ = "frit"

    def __init__(
        self, message: str, kind: Literal["input", "system", "internal"] = "input", line: int = 0, column: int = 0
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.line = line
        self.column = column


class ProgramWarning(UserWarning):
    """A program runs, but probably does not do what was meant, or compiles too often."""

    __module__ = "frit"


def warn(message: bytes) -> None:
    """Puts the warning down to the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message.decode(errors="backslashreplace"), ProgramWarning, stacklevel=level)


@dataclasses.dataclass(frozen=True)
class Counters:
    """Where this process's kernels came from, and how many it has launched.

    Comparisons leave `launches` out, so equal counts mean that no code was compiled or loaded in between.
    """

    compiles: int
    memory_hits: int
    disk_hits: int
    bundle_hits: int
    disk_faults: int
    launches: int = dataclasses.field(default=0, compare=False)


def counters() -> Counters:
    """The counts so far."""
    return Counters(*_native.counters())


@functools.cache
def result_type(names: tuple[str, ...]) -> Any:
    def reduce(result: Any) -> Any:
        # Pickle could not find the class by its name.
        return _rebuild_result, (names, tuple(result))

    make_type: Any = collections.namedtuple
    outputs = make_type("Outputs", names, rename=True)
    outputs.__reduce__ = reduce
    return outputs


def _rebuild_result(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return result_type(names)(*values)
