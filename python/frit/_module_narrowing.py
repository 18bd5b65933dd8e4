"""The audit of a torch.nn.Module with its activations, and its conversion in place."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from frit import _native
from frit._results import Error
from frit._tensor_audit import Row, audit_activation, audit_arrays, safe_magnitude, worse

_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
_UNWRITTEN = {"empty", "empty_like", "new_empty", "empty_strided"}


def _floats(tree: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(tree) if torch.is_tensor(leaf) and leaf.is_floating_point()]


def _stored(module: Any, prefix: str = "", *, recurse: bool = True) -> list[tuple[str, Any]]:
    """With the buffers that a state dict leaves out, such as RoPE's frequencies."""
    tensors = (*module.named_parameters(prefix, recurse), *module.named_buffers(prefix, recurse))
    return [(name, tensor) for name, tensor in tensors if tensor.is_floating_point()]


@dataclasses.dataclass
class _Call:
    name: str
    has_upcast: bool = False


class _Observer(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Gives each module the worst audit of its inputs, its outputs, and the operations of its own `forward`."""

    def __init__(self, to: str) -> None:
        super().__init__()
        self._to = to
        self._calls: list[_Call] = []
        self.rows: dict[str, Row] = {}
        self.first_overflow = ""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if not self._calls or name in _UNWRITTEN:
            return result
        call = self._calls[-1]
        # What follows a cast to float32, as in a norm, is wide whatever the model's type is.
        is_cast = name == "float" or any(word is torch.float32 for word in (*args, *(kwargs or {}).values()))
        call.has_upcast |= is_cast and bool(_floats(args[:1]))
        if not call.has_upcast:
            self._observe(call.name, result, name, only_large=True)
        return result

    def enter(self, name: str, _module: Any, args: Any, kwargs: Any) -> None:
        self._observe(name, (args, kwargs), "its input", only_large=True)
        self._calls.append(_Call(name))

    def leave(self, name: str, _module: Any, _args: Any, output: Any) -> None:
        self._calls.pop()
        self._observe(name, output, "its output", only_large=False)
        if self._calls:
            self._observe(self._calls[-1].name, output, f"the output of {name}", only_large=True)

    def _observe(self, name: str, tree: Any, place: str, *, only_large: bool) -> None:
        with torch._C.DisableTorchFunction():
            for tensor in _floats(tree):
                if tensor.layout != torch.strided or tensor.is_nested or tensor.itemsize < 2 or not tensor.numel():
                    continue
                if only_large and tensor.abs().max() <= safe_magnitude(self._to):
                    continue
                # A mask is the least value of whatever type the model has, so it is never out of range.
                unmasked = tensor.masked_fill(tensor < torch.finfo(tensor.dtype).min / 2, 0)
                row = audit_activation(name, unmasked, self._to)
                if row and not (only_large and row.largest <= safe_magnitude(self._to)):
                    self.rows[name] = worse(row, self.rows.get(name))
                    if row.overflow and not self.first_overflow:
                        self.first_overflow = f"'{name}', where {place} reaches {row.largest:.1e}"


def _names(model: Any) -> Iterator[tuple[str, Any]]:
    return ((name or type(model).__name__, module) for name, module in model.named_modules())


def _observe(model: Any, to: str, samples: Sequence[Any]) -> _Observer:
    """Runs the model for inference, and leaves it as it was."""
    observer = _Observer(to)
    with contextlib.ExitStack() as undo:
        for name, module in _names(model) if samples else ():
            undo.enter_context(
                module.register_forward_pre_hook(functools.partial(observer.enter, name), with_kwargs=True)
            )
            undo.enter_context(module.register_forward_hook(functools.partial(observer.leave, name)))
            undo.callback(setattr, module, "training", module.training)
            module.training = False
        with torch.no_grad(), observer:
            for sample in samples:
                if isinstance(sample, Mapping):
                    model(**sample)
                else:
                    model(*(sample if isinstance(sample, tuple) else (sample,)))
    return observer


def audit_module(model: Any, to: str, samples: Sequence[Any]) -> _native.Audit:
    to = _native.target_name(to)
    observer = _observe(model, to, samples)
    rows = [*audit_arrays(_stored(model), to), *observer.rows.values()]
    if observer.first_overflow:
        text = f"The first module to overflow is {_native.printable(observer.first_overflow)}."
    elif samples:
        text = "No module overflows on the samples."
    else:
        text = "Activations were not checked, and most overflows are there: give sample inputs with inputs=."
    if to not in _TYPES:
        return _native.gather_audits(rows, to, f"{text}\nFor {to}, save the model and convert its folder.", [])
    is_harmed = any(row.verdict != "harmless" for row in rows)
    text += "\nConvert it in place, which keeps those wide:" if is_harmed else "\nConvert it in place:"
    command = f"frit.convert(model, {to!r}{', inputs=inputs' if samples else ''})"
    return _native.gather_audits(rows, to, text, [command.encode()])


def convert_module(model: Any, to: str, keep: Sequence[str], samples: Sequence[Any]) -> dict[str, str]:
    """Each module gets one type for its own tensors and operations, with casts where that is not its parent's."""
    to = _native.target_name(to)
    if to not in _TYPES:
        raise Error(f"a module converts to f16 or bf16, not to {to}; for that, save it and convert its folder")
    reasons = _wide_modules(model, to, keep, samples)
    outside = next((tensor.dtype for _, tensor in _stored(model) if tensor.itemsize > 1), torch.float32)
    kept: dict[str, str] = {}

    def narrow(module: Any, prefix: str, caller: Any, seen: set[Any]) -> None:
        seen.add(module)
        dtype = outside if module in reasons else _TYPES[to]
        for name, tensor in _stored(module, prefix, recurse=False):
            if module in reasons or tensor.itemsize < 2:
                kept[name] = reasons.get(module, "it is narrow already")
            else:
                tensor.data, tensor.grad = tensor.data.to(dtype), None
        # A list of layers is never called, so its parent is their caller.
        is_called = type(module).forward is not torch.nn.Module.forward
        if is_called and dtype != caller:
            module.register_forward_pre_hook(functools.partial(_cast_inputs, dtype), with_kwargs=True)
            module.register_forward_hook(functools.partial(_cast_output, caller))
        for name, child in module.named_children():
            if child not in seen:
                narrow(child, f"{prefix}.{name}" if prefix else name, dtype if is_called else caller, seen)

    narrow(model, "", outside, set())
    return kept


def _wide_modules(model: Any, to: str, keep: Sequence[str], samples: Sequence[Any]) -> dict[Any, str]:
    """The modules that keep their type, and why."""
    own = {module: _stored(module, name, recurse=False) for name, module in model.named_modules()}
    reasons: dict[Any, str] = {}
    for pattern in keep:
        found = [
            module
            for name, module in _names(model)
            if any(_native.matches(pattern, each) for each in (name, *dict(own[module])))
        ]
        if not found:
            raise Error(f"no tensor or module matches '{pattern}'; a pattern must cover a whole name")
        reasons |= {inner: f"it matches '{pattern}'" for module in found for inner in module.modules()}
    activations = _observe(model, to, samples).rows
    for name, module in _names(model):
        if name in activations and activations[name].reason:
            reasons.setdefault(module, "its module's activations are out of range on the sample inputs")
        for row in audit_arrays(own[module], to):
            if row.reason:
                reasons.setdefault(module, f"its module has '{row.name}', and {row.reason}")

    # A tied tensor has one type, and so has a layer that its parent reads without calling, as attention does.
    count = -1
    while count != len(reasons):
        count = len(reasons)
        wide = {id(tensor) for module in reasons for _, tensor in own[module]}
        for name, module in _names(model):
            if any(id(tensor) in wide for _, tensor in own[module]):
                reasons.setdefault(module, "it is tied to a tensor that stays wide")
            if module in reasons and name in activations:
                for child_name, child in module.named_children():
                    if own[child] and (child_name if module is model else f"{name}.{child_name}") not in activations:
                        reasons.setdefault(child, reasons[module])
    return reasons


def _cast(dtype: Any, tree: Any) -> Any:
    def cast(tensor: Any) -> Any:
        if not tensor.is_floating_point() or tensor.dtype == dtype:
            return tensor
        least = torch.finfo(tensor.dtype).min
        if least < torch.finfo(dtype).min:  # a mask stays finite, or a row that is all masked would give NaN
            tensor = tensor.masked_fill(tensor.isfinite() & (tensor < least / 2), torch.finfo(dtype).min)
        return tensor.to(dtype)

    return pytree.tree_map_only(torch.Tensor, cast, tree)


def _cast_inputs(dtype: Any, _module: Any, args: Any, kwargs: Any) -> Any:
    return _cast(dtype, (args, kwargs))


def _cast_output(dtype: Any, _module: Any, _args: Any, output: Any) -> Any:
    return _cast(dtype, output)
