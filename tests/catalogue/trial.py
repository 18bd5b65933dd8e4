"""One small call of a catalogue's program: its inputs, and the results that NumPy gives for them."""

import ast
import re
from collections.abc import Callable

import numpy as np
from entries import Entry
from tensors import is_float, rounded

REFERENCES: dict[str, tuple[Callable[["Trial"], None], int]] = {}


def reference(tokens: int = 5):
    """Marks the function that checks the program of the same name, with T set to `tokens`."""

    def register(function):
        assert function.__name__ not in REFERENCES, f"{function.__name__} has two references"
        REFERENCES[function.__name__] = function, tokens
        return function

    return register


class Trial:
    """Its attributes are the program's arguments, with tensors as float64 or int64 arrays.

    A float or bool tensor that has not been set is random. One that is set may have any shape, and is rounded to the
    argument's type. A scalar has the header's value, unless it is set.
    """

    def __init__(self, entry: Entry, tokens: int) -> None:
        vars(self).update(T=tokens, random=np.random.default_rng(0), expected={})
        vars(self).update(_signature=entry.signature(tokens), _given={})

    def type_of(self, name: str) -> str | None:
        """None unless the argument is a tensor."""
        return self._signature[name].split("[")[0] if self._signature[name].endswith("]") else None

    def shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self._signature[name].split("[")[1])))

    def __setattr__(self, name: str, value) -> None:
        self._given[name] = rounded(value, type) if (type := self.type_of(name)) else value

    def __getattr__(self, name: str):
        if name not in self._given:
            type = self.type_of(name)
            if type is None:
                return ast.literal_eval(self._signature[name].replace("true", "True").replace("false", "False"))
            assert is_float(type) or type == "bool", f"the reference must set the integers of {name}"
            values = self.random.standard_normal(self.shape_of(name))
            setattr(self, name, values > 0.5 if type == "bool" else values)
        return self._given[name]

    def expect(self, name: str, type: str, values, tolerance: float = 1e-5, allowance=0.0) -> None:
        """A result, before it is rounded to its type.

        Floats may be off, before rounding, by `tolerance` times their own magnitude plus a tenth of the largest,
        and by `allowance` more. Integers must be exact.
        """
        self.expected[name] = type, np.asarray(values), tolerance, allowance

    def tensors(self) -> dict[str, tuple[str, np.ndarray]]:
        return {name: (type, getattr(self, name)) for name in self._signature if (type := self.type_of(name))}

    def scalars(self) -> list[str]:
        texts = self._signature | {name: repr(self._given[name]) for name in self._given if not self.type_of(name)}
        return [f"{name}={text}" for name, text in texts.items() if not self.type_of(name)]
