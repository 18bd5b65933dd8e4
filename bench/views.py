"""Inputs that are views of a contiguous tensor, written as in NumPy: x=bf16[64,4100][:,1:4097].T"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

TENSOR = re.compile(r"(\w+)=(\w+)\[([\d,]*)\](.+)")
OPERATION = re.compile(r"\[([-\d:,.]+)\]|\.T\b|\.transpose\(([\d,]+)\)")


@dataclass(frozen=True)
class View:
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements, as is the offset
    offset: int = 0

    @staticmethod
    def dense(shape: Sequence[int]) -> "View":
        return View(tuple(shape), tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def span(self) -> int:
        """The elements from the start of its tensor to its last one."""
        return self.offset + 1 + sum(max(0, (n - 1) * step) for n, step in zip(self.shape, self.strides, strict=True))

    def transposed(self, order: Sequence[int]) -> "View":
        if sorted(order) != list(range(len(self.shape))):
            raise ValueError(f"transpose needs each of {len(self.shape)} axes once")
        return View(tuple(self.shape[i] for i in order), tuple(self.strides[i] for i in order), self.offset)

    def subscripted(self, subscripts: list[str]) -> "View":
        at = subscripts.index("...") if "..." in subscripts else len(subscripts)
        before, after = subscripts[:at], subscripts[at + 1 :]
        if (spare := len(self.shape) - len(before) - len(after)) < 0:
            raise ValueError(f"there are more subscripts than its {len(self.shape)} axes")
        shape, strides, offset = [], [], self.offset
        for text, extent, stride in zip(before + [":"] * spare + after, self.shape, self.strides, strict=True):
            if not re.fullmatch(r"-?\d+|(-?\d+)?(:(-?\d+)?){1,2}", text):
                raise ValueError(f"'{text}' is neither an integer nor a slice")
            if ":" in text:
                kept = range(extent)[slice(*(int(each) if each else None for each in text.split(":")))]
                shape.append(len(kept))
                strides.append(stride * kept.step)
                offset += stride * kept.start
            elif -extent <= int(text) < extent:
                offset += stride * (int(text) % extent)
            else:
                raise ValueError(f"{text} is out of range for an axis of {extent}")
        return View(tuple(shape), tuple(strides), offset)


def split_views(words: Sequence[str]) -> tuple[list[str], dict[str, View]]:
    """The words as frit takes them, and the views among them by name."""
    plain, views = [], {}
    for word in words:
        if not (tensor := TENSOR.fullmatch(word.replace(" ", ""))):
            plain.append(word)
            continue
        name, element_type, sizes, rest = tensor.groups()
        view = View.dense([int(each) for each in sizes.split(",") if each])
        try:
            while rest:
                if not (found := OPERATION.match(rest)):
                    raise ValueError(f"'{rest}' is none of [subscripts], .T and .transpose(axes)")
                if found[1]:
                    view = view.subscripted(found[1].split(","))
                else:
                    axes = found[2].split(",") if found[2] else range(len(view.shape))[::-1]
                    view = view.transposed([int(each) for each in axes])
                rest = rest[found.end() :]
        except ValueError as error:
            raise ValueError(f"{word}: {error}") from None
        plain.append(f"{name}={element_type}[{','.join(map(str, view.shape))}]")
        views[name] = view
    return plain, views
