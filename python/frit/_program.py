"""Programs, from text or from a Python function."""

import functools
import inspect
import os
import re
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

from frit import _native
from frit._objects import Binding, is_object
from frit._source import Source

Paths = Iterable[str | os.PathLike[str]]
# The names for the gradients of some outputs, by place, and of some inputs, by name.
_BackwardStep = tuple[dict[int, str], dict[str, str]]

_Method = TypeVar("_Method")


def _break_graph(method: _Method) -> _Method:
    """Marks it as torch.compiler.disable would, with no import of PyTorch. Under fullgraph the reason is the error."""
    reason = "PyTorch cannot see a frit program's kernels; call it through frit.torch.custom_op"
    vars(method).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=reason)
    return method


class Program(_native.Callable):
    """What `compile` and `jit` give. Any thread may call it.

    A call takes arrays, numbers, None, types, strings and tuples by name, and returns what the program returns: an
    array of the caller's kind, or a named tuple of them. An array passed under an output's name is written, and the
    other outputs are allocated.
    """

    def __init__(self, text: str, *options: Any, backward: tuple[_BackwardStep, ...] = ()) -> None:
        # An older pickle lacks the last two.
        complete: list[Any] = [*options, True, []]
        device, fast, batch_invariant, bundles, dependent_launch, constant_inputs = complete[:6]
        bundles = open_bundles(bundles)
        super().__init__(text, device, fast, batch_invariant, bundles, dependent_launch, constant_inputs, backward)
        self._text, self._options, self._steps = text, options, backward
        self._bound: list[tuple[Binding, Program]] = []  # for a function that is given objects
        self._backwards: dict[tuple[tuple[int, ...], tuple[str, ...]], tuple[Program, list[str]]] = {}

    @_break_graph
    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        return _native.call(self, positional, keywords)

    @_break_graph
    def for_each(self, /, *positional: Any, **keywords: Any) -> list[Any]:
        """Calls the program for each item of the arguments that are lists, and gives a list of the results.

        The other arguments go to every call. One launch does many calls, so what one writes, no other may touch.
        """
        arguments = self._by_name(positional, keywords)
        lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
        lengths = {name: len(items) for name, items in lists.items()}
        if len(set(lengths.values())) != 1:
            raise TypeError(f"for_each needs one or more lists of one length, and their lengths are {lengths}")
        shared = {name: value for name, value in arguments.items() if name not in lists}
        return _native.for_each(self, lists, shared, max(lengths.values()))

    def tune(
        self,
        arguments: Mapping[str, Any],
        /,
        *,
        candidates: int = 6,
        save_to: str | os.PathLike[str] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> tuple[float, float]:
        """Times other schedules for arguments like these, and records the quickest for this and later processes.

        It looks only at the arrays' layouts, and gives the microseconds of the default and of the winner.
        candidates: how many to try for each fused group of the program.
        save_to: a file of records to add the winner to, as well as the cache.
        progress: called with a line on each candidate, as `print` can be.
        """
        program, named = self._resolve(self._by_name((), dict(arguments)))
        return _native.tune(program, named, candidates, os.fsencode(save_to or ""), progress)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would look a decorated function up by name, and find this object in its place.
        left_out = ("__wrapped__", "__annotations__", "__annotate__", "__type_params__", "_backwards", "_bound")
        state = {name: value for name, value in vars(self).items() if name not in left_out}
        return _rebuild, (type(self), self._text, self._options, self._steps), state

    # A program never changes, so copies share it and its kernels, as they share a function.
    def __copy__(self) -> "Program":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        return self

    def _by_name(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        if positional:
            raise TypeError("a program takes its arguments by name, as in f(x=x)")
        return keywords

    def _resolve(self, arguments: dict[str, Any]) -> tuple["Program", dict[str, Any]]:
        """The program that serves these arguments, and the arguments that it takes."""
        return self, arguments

    def _backward(self, outputs: tuple[int, ...], inputs: tuple[str, ...]) -> tuple["Program", list[str]]:
        """The program for the gradients of these inputs, and its names for those of the outputs at these places."""
        if known := self._backwards.get((outputs, inputs)):
            return known
        taken = set(re.findall(r"\w+", self._text))
        taken.update(name for step in self._steps for gradients in step for name in gradients.values())

        def unused(name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        given = {place: unused(f"d_out{place}") for place in outputs}
        wanted = {name: unused(f"d_{name}") for name in inputs}
        backward = Program(self._text, *self._options, backward=(*self._steps, (given, wanted)))
        return self._backwards.setdefault((outputs, inputs), (backward, list(given.values())))


def _rebuild(kind: type[Program], text: str, options: tuple[Any, ...], backward: tuple[_BackwardStep, ...]) -> Program:
    program = kind.__new__(kind)
    Program.__init__(program, text, *options, backward=backward)
    return program


class _Function(Program):
    """A program that also takes arguments by position, and has defaults."""

    def __init__(self, function: Callable[..., Any], *options: Any) -> None:
        self._source = Source(function)
        chains = [chain for chain, _ in self._source.attribute_chains() if len(chain) > 1]
        # A method's text depends on its object. Until there is one, its stores to attributes must at least parse.
        renames = {chain: "_".join(chain) for chain in self._source.stored_chains() if chain[0] == "self"}
        super().__init__(self._source.as_program(renames), *options)
        functools.update_wrapper(self, function)
        every = inspect.signature(function).parameters.values()
        parameters = [p for p in every if p.kind != p.VAR_KEYWORD]
        self._ignores_others = len(parameters) < len(every)
        self._name = function.__name__
        self._positional = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._required = {p.name for p in parameters if p.default is p.empty}
        self._unread = [p.name for p in parameters if p.name not in self._source.names_read]
        self._owners = [p.name for p in parameters if any(chain[0] == p.name for chain in chains)]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return types.MethodType(self, instance) if instance is not None and self._positional[:1] == ["self"] else self

    @_break_graph
    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        arguments = self._by_name(positional, keywords)
        for name in self._owners:
            if is_object(arguments[name]):
                program, named = self._resolve(arguments)
                return _native.call(program, (), named)
        return _native.call(self, (), arguments)

    def _resolve(self, arguments: dict[str, Any]) -> tuple[Program, dict[str, Any]]:
        objects = {name: arguments.pop(name) for name in self._owners if is_object(arguments[name])}
        if not objects:
            return self, arguments
        found = next((each for each in self._bound if each[0].fits(objects)), None)
        if found is None:
            binding = Binding(self._source, objects)
            self._bound.append(found := (binding, Program(binding.text, *self._options)))
        return found[1], arguments | found[0].arguments(objects)

    def _by_name(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        if len(positional) > len(self._positional):
            raise TypeError(f"{self._name}() takes {len(self._positional)} positional arguments, not {len(positional)}")
        given = dict(zip(self._positional, positional, strict=False))
        if twice := given.keys() & keywords.keys():
            raise TypeError(f"{self._name}() got two values for {', '.join(sorted(twice))}")
        arguments = self._defaults | given | keywords
        if missing := self._required - arguments.keys():
            raise TypeError(f"{self._name}() needs a value for {', '.join(sorted(missing))}")
        for name in self._unread:
            del arguments[name]
        if self._ignores_others:
            return {name: value for name, value in arguments.items() if name in self._source.names_read}
        return arguments


class _Bundle(_native.Bundle):
    """A bundle that has been read, so that programs can share it. It stands for its path, and is pickled as that."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Absolute, so that an unpickled program finds it from any folder.
        self._path = os.path.abspath(os.fsdecode(path))
        super().__init__(os.fsencode(self._path))

    def __fspath__(self) -> str:
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._path,)


def open_bundles(bundles: Paths) -> list[_Bundle]:
    if isinstance(bundles, str | os.PathLike):
        raise TypeError("bundles is a list of paths, not one path")
    return [each if isinstance(each, _Bundle) else _Bundle(each) for each in bundles]


def _names(constant_inputs: Iterable[str]) -> list[str]:
    names = list(constant_inputs)
    if isinstance(constant_inputs, str) or not all(isinstance(name, str) for name in names):
        raise TypeError('constant_inputs is a list of names, such as ["w"]')
    return names


def compile(
    text: str,
    *,
    device: str = "cuda",
    fast: bool = False,
    batch_invariant: bool = False,
    bundles: Paths = (),
    dependent_launch: bool = True,
    constant_inputs: Iterable[str] = (),
) -> Program:
    """Parses a program. The first call with each new class of arguments compiles its kernels.

    device: "cuda" is the GPU that the arrays are on. "sim" (the simulator) and "ref" (the reference evaluator) take
        arrays in host memory.
    fast: allows contraction, reciprocals and approximate functions.
    batch_invariant: a row's bits do not depend on how many rows there are.
    bundles: files made by `frit aot`, searched before anything is compiled.
    dependent_launch: from sm_90, a kernel may start while the one before it ends. It waits before it touches memory.
    constant_inputs: names of inputs that no queued kernel writes, such as weights. They may load before that wait.
    """
    if not isinstance(text, str):
        raise TypeError(f"a program is a str, not {type(text).__name__}; for a function, use frit.jit")
    return Program(
        text, str(device), fast, batch_invariant, open_bundles(bundles), dependent_launch, _names(constant_inputs)
    )


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    device: str = ...,
    fast: bool = ...,
    batch_invariant: bool = ...,
    bundles: Paths = ...,
    dependent_launch: bool = ...,
    constant_inputs: Iterable[str] = ...,
) -> Callable[..., Any]: ...
@overload
def jit(
    *,
    device: str = ...,
    fast: bool = ...,
    batch_invariant: bool = ...,
    bundles: Paths = ...,
    dependent_launch: bool = ...,
    constant_inputs: Iterable[str] = ...,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    device: str = "cuda",
    fast: bool = False,
    batch_invariant: bool = False,
    bundles: Paths = (),
    dependent_launch: bool = True,
    constant_inputs: Iterable[str] = (),
) -> Callable[..., Any]:
    """Makes a Program of a function written in frit's language. The options are those of `compile`.

    Python never runs the body. It may use constants, and call functions, that are defined before it. It may read the
    attributes of an argument that is an object, such as `self`, and call its methods and submodules.
    """
    options = (str(device), fast, batch_invariant, open_bundles(bundles), dependent_launch, _names(constant_inputs))

    def decorate(function: Callable[..., Any]) -> Program:
        return _Function(function, *options)

    return decorate if function is None else decorate(function)
