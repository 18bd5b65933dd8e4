"""frit as a back end of torch.compile, and frit programs as PyTorch operators."""

from collections.abc import Callable
from typing import Any

import torch

from frit import _native
from frit._autograd import gradients
from frit._frameworks import framework_of
from frit._program import Program
from frit._results import Error
from frit._torch_report import Report
from frit._torch_tracing import traced

__all__ = ["Report", "custom_op"]


def _backend(*arguments: Any, **keywords: Any) -> Any:
    # Imported on first use, since it needs a newer PyTorch than custom_op does.
    from frit._torch_backend import backend

    return backend(*arguments, **keywords)


# An installed wheel has registered it already, by its entry point.
if "frit" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(_backend, name="frit")


def custom_op(name: str, program: Callable[..., Any], schema: str) -> Any:
    """Registers a program as the operator `name` ("library::op"), which torch.compile and torch.export trace through.

    `schema` is in PyTorch's notation, with the program's names: "(Tensor x, Tensor(a!) total, float eps) -> Tensor".
    It marks the tensors that are written, and returns the outputs that are not arguments. The result is that of
    torch.library.custom_op. An operator that writes to none of its arguments has the program's fused backward pass.
    """
    if not isinstance(program, Program):
        raise TypeError(f"custom_op takes what frit.compile or frit.jit gives, not {type(program).__name__}")
    parsed = torch._C.parse_schema(name + schema)
    names = [argument.name for argument in parsed.arguments]
    defaults = {argument.name: argument.default_value for argument in parsed.arguments if argument.has_default_value()}
    written = {argument.name for argument in parsed.arguments if argument.alias_info and argument.alias_info.is_write}
    framework = framework_of(torch.Tensor)
    assert framework is not None
    is_checked = False

    def by_name(positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        given = defaults | dict(zip(names, positional, strict=False)) | keywords
        return program._by_name((), {key: _as_tuple(value) for key, value in given.items()})

    def new_outputs(arguments: dict[str, Any]) -> list[tuple[list[Any], str]]:
        """The shape and type of each tensor to return. A schema that misleads PyTorch is refused."""
        outputs = _native.trace(program, {key: traced(value) for key, value in arguments.items()})
        updated = {output for output, _, _, is_updated in outputs if is_updated}
        new = [(shape, type) for output, type, shape, _ in outputs if output not in updated and output not in written]
        if unmarked := updated - written:
            raise Error(f"{name} writes to {', '.join(sorted(unmarked))}; mark that in its schema, as Tensor(a!)")
        if len(new) != len(parsed.returns):
            raise Error(f"the schema of {name} returns {len(parsed.returns)} tensors, and its program {len(new)}")
        return new

    def pack(results: list[Any]) -> Any:
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def run(*positional: Any, **keywords: Any) -> Any:
        nonlocal is_checked
        arguments = by_name(positional, keywords)
        if not is_checked:
            new_outputs(arguments)
            is_checked = True
        with torch.no_grad():
            result = _native.Callable.__call__(program, **arguments)
        results = result if isinstance(result, tuple) else () if result is None else (result,)
        return pack([tensor for tensor in results if all(tensor is not given for given in arguments.values())])

    def describe(*positional: Any, **keywords: Any) -> Any:
        arguments = by_name(positional, keywords)
        like = next(value for value in arguments.values() if isinstance(value, torch.Tensor))
        return pack([framework.empty(shape, type, like) for shape, type in new_outputs(arguments)])

    operator = torch.library.custom_op(name, run, mutates_args=written, schema=schema)
    operator.register_fake(describe)
    if parsed.returns and not written:
        _register_backward(operator, name, program, schema, by_name)
    return operator


def _as_tuple(value: Any) -> Any:
    """PyTorch passes an int[] as a list. It is a compile-time argument, so a symbol in it is fixed."""
    if not isinstance(value, list):
        return value
    return tuple(int(item) if isinstance(item, torch.SymInt) else item for item in value)


def _register_backward(
    operator: Any, name: str, program: Program, schema: str, by_name: Callable[..., dict[str, Any]]
) -> None:
    """The backward pass is an operator too, so that torch.compile can trace it."""
    names = [argument.name for argument in torch._C.parse_schema(name + schema).arguments]

    def chosen(needed: list[bool]) -> list[str]:
        return [argument for argument, is_needed in zip(names, needed, strict=False) if is_needed]

    def run(cotangents: list[Any], needed: list[bool], /, *positional: Any, **keywords: Any) -> list[Any]:
        arguments = by_name(positional, keywords)
        wanted = [argument for argument in chosen(needed) if argument in arguments]
        with torch.no_grad():
            results = gradients(program, arguments, cotangents, wanted) if wanted else []
        found = dict(zip(wanted, results, strict=True))
        # A function may have a parameter that it never reads.
        given = dict(zip(names, positional, strict=False))
        return [found[key] if key in found else given[key].new_zeros(given[key].shape) for key in chosen(needed)]

    def describe(cotangents: list[Any], needed: list[bool], /, *positional: Any, **keywords: Any) -> list[Any]:
        return [x.new_empty(x.shape) for x, is_needed in zip(positional, needed, strict=False) if is_needed]

    parameters = schema[schema.index("(") + 1 : schema.rindex(")", 0, schema.rindex("->"))]
    backward_schema = f"(Tensor?[] frit_cotangents, bool[] frit_needed, {parameters}) -> Tensor[]"
    backward_operator = torch.library.custom_op(f"{name}_frit_vjp", run, mutates_args=(), schema=backward_schema)
    backward_operator.register_fake(describe)

    def save(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        ctx.save_for_backward(*(value if isinstance(value, torch.Tensor) else None for value in inputs))
        ctx.scalars = [None if isinstance(value, torch.Tensor) else value for value in inputs]
        ctx.keywords = keyword_only_inputs or {}
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        inputs = [scalar if x is None else x for x, scalar in zip(ctx.saved_tensors, ctx.scalars, strict=True)]
        needed = list(ctx.needs_input_grad)
        results = iter(backward_operator(list(cotangents), needed, *inputs, **ctx.keywords))
        return tuple(next(results) if is_needed else None for is_needed in needed)

    operator.register_autograd(backward, setup_context=save)
