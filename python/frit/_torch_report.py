"""The record of what the torch.compile back end did."""

import collections


class Report:
    """What torch.compile made of a model. Pass one as the option "report", run the model, and print it.

    `programs` has each program's text by its name, and `calls` how many places call it. `fallbacks` counts the
    operators that stay in PyTorch, by their name and the reason.
    """

    __module__ = "frit.torch"

    def __init__(self) -> None:
        self.programs: dict[str, str] = {}
        self.calls: collections.Counter[str] = collections.Counter()
        self.fallbacks: collections.Counter[tuple[str, str]] = collections.Counter()

    def __str__(self) -> str:
        programs = [f"# {name}, calls: {self.calls[name]}\n{text}" for name, text in self.programs.items()]
        left = [f"# {count} x {name}: {reason}" for (name, reason), count in self.fallbacks.most_common()]
        return "\n".join([*programs, f"# Left to PyTorch{':' if left else ': nothing'}", *left])
