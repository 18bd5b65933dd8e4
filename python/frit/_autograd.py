"""A program's call as a step in PyTorch's autograd. Its backward pass is another fused program."""

import dataclasses
from typing import Any

import torch

from frit import _native
from frit._program import Program
from frit._results import Error
from frit._torch_tracing import traced


def _in_memory(cotangent: Any) -> Any:
    """Other steps may pass back a sparse tensor, a lazily negated one, or zeros that have no memory."""
    if cotangent._is_zerotensor():
        return torch.zeros(cotangent.shape, dtype=cotangent.dtype, device=cotangent.device)
    return cotangent.to_dense().resolve_neg()


def gradients(program: Program, arguments: dict[str, Any], cotangents: Any, wanted: list[str]) -> list[Any]:
    """The gradients of the `wanted` inputs, from one for each output, which is None if nothing used that output."""
    given = {position: _in_memory(each) for position, each in enumerate(cotangents) if each is not None}
    if not given:
        return [arguments[name].new_zeros(arguments[name].shape) for name in wanted]
    backward, names = program._backward(tuple(given), tuple(wanted))
    results = backward(**arguments, **dict(zip(names, given.values(), strict=True)))
    return list(results) if len(wanted) > 1 else [results]


def is_differentiable(tensor: Any) -> bool:
    # A gradient cannot be held two to a byte.
    return bool(tensor.is_floating_point()) and "float4" not in str(tensor.dtype)


def _has_history(program: Program, arguments: dict[str, Any], position: int, output: Any) -> bool:
    """Whether a gradient can pass from the output at this position to an argument that requires one."""
    wanted = tuple(name for name, value in arguments.items() if getattr(value, "requires_grad", False))
    backward, (cotangent,) = program._backward((position,), wanted)
    described = {name: traced(value) for name, value in (arguments | {cotangent: output}).items()}
    try:
        return _native.depends_on(backward, described, cotangent)
    except Error:
        return True  # the backward pass will say why, if it is ever run


@dataclasses.dataclass(frozen=True)
class _Call:
    """All of a call but its tensors, which autograd keeps."""

    program: Program
    tensor_names: list[str]
    scalars: dict[str, Any]

    def arguments(self, tensors: Any) -> dict[str, Any]:
        return self.scalars | dict(zip(self.tensor_names, tensors, strict=True))


class _Step(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Gives what the program returns, and then the new contents of each tensor that it updates."""

    @staticmethod
    def forward(context: Any, call: _Call, updated: dict[str, Any], *tensors: Any) -> tuple[Any, ...]:
        targets = {name: tensor.detach() for name, tensor in updated.items()}
        result = _native.Callable.__call__(call.program, **call.arguments(tensors) | targets)
        returned = result if isinstance(result, tuple) else () if result is None else (result,)
        # An updated input that is also returned must not be one object in two places.
        outputs = (*returned, *(target.detach() for target in targets.values()))
        context.call = call
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*(output for output in outputs if not is_differentiable(output)))
        return outputs

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        call = context.call
        wanted = [name for name, needed in zip(call.tensor_names, context.needs_input_grad[2:], strict=True) if needed]
        found = gradients(call.program, call.arguments(context.saved_tensors), cotangents, wanted)
        return None, None, *map(dict(zip(wanted, found, strict=True)).get, call.tensor_names)


def record(
    program: Program, arguments: dict[str, Any], buffers: list[str], updates: list[str], returned: list[str | None]
) -> list[Any]:
    """Calls a program, some of whose tensors require grad, and gives what it returns.

    `buffers` are the outputs that the caller passed, and `updates` the inputs that it changes. `returned` has an item
    for each result: its name if it is an updated input, and else None.
    """
    if buffers:
        raise Error(
            f"a tensor requires grad, so the output {buffers[0]} cannot go to a buffer; leave that argument out"
        )
    updated = {name: arguments[name] for name in updates}
    for name, tensor in updated.items():
        if tensor.requires_grad and (tensor if tensor._base is None else tensor._base).is_leaf:
            raise Error(f"{name} is a leaf that requires grad, so it can be updated only under torch.no_grad()")
    # The backward pass starts again from the inputs, so it needs the old contents.
    changing = {tensor.untyped_storage().data_ptr() for tensor in updated.values()}
    tensors = {
        name: value.clone() if value.untyped_storage().data_ptr() in changing else value
        for name, value in arguments.items()
        if isinstance(value, torch.Tensor)
    }
    scalars = {name: value for name, value in arguments.items() if name not in tensors}
    outputs = _Step.apply(_Call(program, list(tensors), scalars), updated, *tensors.values())
    for position, tensor in enumerate(updated.values(), len(returned)):
        # Running statistics of detached values must not chain one training step to the next.
        if is_differentiable(tensor) and (
            tensor.requires_grad or _has_history(program, scalars | tensors, position, tensor)
        ):
            tensor.copy_(outputs[position])  # the same memory, so this only passes on the history
    return [output if name is None else updated[name] for name, output in zip(returned, outputs, strict=False)]
