"""ATen's operators, as expressions in frit's language.

A lowering takes the operator's result, as a fake tensor, and then its arguments. It gives an expression, or one for
each result. Its caller casts that to the result's type. `{y}` is the name that the result will have.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.utils._sympy.printers import PythonPrinter

from frit._frameworks import TYPE_NAMES

Lowering = Callable[..., str | Sequence[str]]
_Lowering = TypeVar("_Lowering", bound=Lowering)

# PyTorch rounds to e8m0 in another way.
TYPES = {getattr(torch, theirs): ours for ours, theirs in TYPE_NAMES.items() if ours != "e8m0"}
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
LOWERINGS: dict[Any, Lowering] = {}
# Those whose results are elements of their operands, or are cast already, and so need no rounding.
EXACT: set[Any] = set()


class Unsupported(Exception):
    """The reason to leave an operator to PyTorch."""


@dataclasses.dataclass
class Operand:
    name: str
    fake: Any

    def __str__(self) -> str:
        return self.name


def text(value: Any) -> str:
    if isinstance(value, SYMBOLIC):
        printed = str(PythonPrinter().doprint(value.node.expr)).replace("torch.sym_float", "float")
        return printed if printed.isalnum() else f"({printed})"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(text, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, complex):
        raise Unsupported("frit has no complex numbers")
    return str(value)


def cast(value: object, dtype: Any) -> str:
    # Where a type has no infinity, frit would saturate. PyTorch's choice depends on its release.
    option = ", saturate=False" if dtype.is_floating_point and _overflows_to_nan(dtype) else ""
    return f"{TYPES[dtype]}({text(value)}{option})"


@functools.cache
def _overflows_to_nan(dtype: Any) -> bool:
    with torch.utils._python_dispatch._disable_current_modes():
        return bool(torch.tensor(1e30, device="cpu").to(dtype).float().isnan())


def _as(value: Any, dtype: Any) -> str:
    """An operand of arithmetic in this type. A number keeps its precision, as in PyTorch."""
    return cast(value, dtype) if isinstance(value, Operand) and value.fake.dtype != dtype else text(value)


def _tensor_of(value: Any, dtype: Any) -> str:
    return _as(value, dtype) if isinstance(value, Operand) else cast(value, dtype)


def lowers(names: str, exact: bool = False) -> Callable[[_Lowering], _Lowering]:
    """Registers a lowering for each of the operators, such as "neg add.Tensor prims::iota"."""

    def register(lowering: _Lowering) -> _Lowering:
        for name in names.split():
            library, _, name = name.rpartition("::")
            name, _, overload = name.partition(".")
            operator = getattr(getattr(getattr(torch.ops, library or "aten"), name), overload or "default")
            LOWERINGS[operator] = lowering
            if exact:
                EXACT.add(operator)
        return lowering

    return register


# Pointwise


def _arithmetic(form: str) -> Lowering:
    return lambda out, *operands: form.format(*(_as(each, out.dtype) for each in operands))


def _comparison(symbol: str) -> Lowering:
    def lower(out: Any, a: Operand, b: Any) -> str:
        common = torch.result_type(a.fake, b.fake if isinstance(b, Operand) else _number_like(b))
        is_narrow = common.is_floating_point and common.itemsize < 4
        return f"{_as(a, common)} {symbol} {(_tensor_of if is_narrow else _as)(b, common)}"

    return lower


def _number_like(value: Any) -> Any:
    return value.node.pytype() if isinstance(value, SYMBOLIC) else value


def _call(name: str) -> Lowering:
    return lambda out, *arguments: f"{name}({', '.join(map(text, arguments))})"


for _name in (
    *("abs", "sqrt", "rsqrt", "reciprocal", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("floor", "ceil", "trunc", "sigmoid", "relu", "silu"),
):
    lowers(_name)(_arithmetic(_name + "({})"))
for _name in ("maximum", "minimum", "fmax", "fmin", "atan2"):
    lowers(_name)(_arithmetic(_name + "({}, {})"))
for _name in ("isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"):
    lowers(_name)(_call(_name))
for _name, _form in {
    "neg": "-{}",
    "bitwise_not": "~{}",
    "round": "rint({})",
    "sign": "torch.sign({})",
    "mul.Tensor mul.Scalar": "{} * {}",
    "div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar": "{} / {}",
    "remainder.Tensor remainder.Scalar": "{} % {}",
    "fmod.Tensor fmod.Scalar": "fmod({}, {})",
    "copysign.Tensor copysign.Scalar": "copysign({}, {})",
    "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar": "pow({}, {})",
    "bitwise_and.Tensor bitwise_and.Scalar": "{} & {}",
    "bitwise_or.Tensor bitwise_or.Scalar": "{} | {}",
    "bitwise_xor.Tensor bitwise_xor.Scalar": "{} ^ {}",
    "__lshift__.Tensor __lshift__.Scalar bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar": "{} << {}",
    "__rshift__.Tensor __rshift__.Scalar bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar": "{} >> {}",
}.items():
    lowers(_name)(_arithmetic(_form))
for _name, _form in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    lowers(f"{_name}.Tensor {_name}.Scalar")(_comparison(_form))


def _scaled(value: str, factor: Any) -> str:
    return value if text(factor) in ("1", "1.0") else f"{text(factor)} * {value}"


@lowers("add.Tensor add.Scalar")
def _add(out: Any, a: Any, b: Any, alpha: Any = 1) -> str:
    return f"{_as(a, out.dtype)} + {_scaled(_as(b, out.dtype), alpha)}"


@lowers("sub.Tensor sub.Scalar")
def _subtract(out: Any, a: Any, b: Any, alpha: Any = 1) -> str:
    return f"{_as(a, out.dtype)} - {_scaled(_as(b, out.dtype), alpha)}"


@lowers("div.Tensor_mode div.Scalar_mode")
def _divide(out: Any, a: Any, b: Any, rounding_mode: str | None = None) -> str:
    a, b = _as(a, out.dtype), _as(b, out.dtype)
    if rounding_mode == "trunc" and out.is_floating_point():
        return f"trunc({cast(f'{a} / {b}', out.dtype)})"
    if rounding_mode == "trunc":
        return f"({a} - fmod({a}, {b})) // {b}"
    return f"{a} // {b}" if rounding_mode else f"{a} / {b}"


@lowers("clamp clamp.Tensor")
def _clamp(out: Any, x: Operand, min: Any = None, max: Any = None) -> str:
    return f"clip({_as(x, out.dtype)}, {_as(min, out.dtype)}, {_as(max, out.dtype)})"


@lowers("gelu")
def _gelu(out: Any, x: Operand, approximate: str = "none") -> str:
    return f"gelu({x}, {approximate!r})"


@lowers("where.self", exact=True)
def _where(out: Any, condition: Operand, a: Any, b: Any) -> str:
    return f"where({_as(condition, torch.bool)}, {_tensor_of(a, out.dtype)}, {_tensor_of(b, out.dtype)})"


@lowers("_to_copy prims::convert_element_type clone lift_fresh_copy alias detach", exact=True)
def _convert(out: Any, x: Operand, *_: Any, **__: Any) -> str:
    return _as(x, out.dtype)


@lowers("copy", exact=True)
def _copy(out: Any, x: Operand, source: Any, non_blocking: bool = False) -> str:
    return f"broadcast_to({_tensor_of(source, out.dtype)}, {text(out.shape)})"


# New tensors


def _filled(out: Any, value: Any) -> str:
    return f"full({text(out.shape)}, {text(value)}, {TYPES[out.dtype]})"


lowers("full full_like", exact=True)(lambda out, _, value, **__: _filled(out, value))
lowers("scalar_tensor", exact=True)(lambda out, value, **_: _filled(out, value))
lowers("empty.memory_format empty_permuted empty_strided new_empty_strided", exact=True)(
    lambda out, *_, **__: _filled(out, 0)
)


@lowers("arange.start_step")
def _arange(out: Any, start: Any, end: Any, step: Any = 1, **_: Any) -> str:
    return f"torch.arange({text(start)}, {text(end)}, {text(step)}, {TYPES[out.dtype]})"


@lowers("prims::iota")
def _iota(out: Any, length: Any, *, start: Any, step: Any, **_: Any) -> str:
    return f"{_scaled(f'arange({text(length)}, dtype={TYPES[out.dtype]})', step)} + {text(start)}"


# Reductions, scans and order


def _axes(x: Operand, dim: Any) -> str:
    """No axes means every axis, and a tensor with none takes 0 and -1."""
    return "None" if x.fake.ndim == 0 or dim in ([], ()) else text(dim)


def _reduction(name: str, *, in_result_type: bool) -> Lowering:
    def lower(out: Any, x: Operand, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> str:
        return f"{name}({_as(x, out.dtype) if in_result_type else x}, {_axes(x, dim)}, keepdims={keepdim})"

    return lower


def _extreme(name: str) -> Lowering:
    value, index = (_reduction(each, in_result_type=False) for each in (name, "arg" + name))
    return lambda *arguments, **keywords: [str(each(*arguments, **keywords)) for each in (value, index)]


for _name, _form in {"sum sum.dim_IntList": "sum", "mean mean.dim": "mean", "prod prod.dim_int": "prod"}.items():
    lowers(_name)(_reduction(_form, in_result_type=True))
for _name in ("max", "min"):
    lowers(f"{_name} a{_name}", exact=True)(_reduction(_name, in_result_type=False))
    lowers(f"arg{_name}")(_reduction(f"arg{_name}", in_result_type=False))
    lowers(f"{_name}.dim", exact=True)(_extreme(_name))
lowers("any any.dim")(_reduction("any", in_result_type=False))


@lowers("any.dims")
def _any(out: Any, x: Operand, dim: Any = None, keepdim: bool = False) -> str:
    return f"any({x}, {text(dim) if x.fake.ndim else None}, keepdims={keepdim})"


@lowers("var.correction")
def _variance(out: Any, x: Operand, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> str:
    return f"var({x}, {_axes(x, dim)}, keepdims={keepdim}, ddof={text(1 if correction is None else correction)})"


@lowers("var_mean.correction")
def _variance_and_mean(out: Any, x: Operand, dim: Any = None, **options: Any) -> list[str]:
    mean = f"mean({x}, {_axes(x, dim)}, keepdims={options.get('keepdim', False)})"
    return [_variance(out, x, dim, **options), mean]


def _along_axis(name: str) -> Lowering:
    return lambda out, x, dim, *_, **__: f"{name}({_as(x, out.dtype)}, {dim})"


for _name in ("_softmax", "_log_softmax", "cumsum", "cumprod", "logcumsumexp"):
    lowers(_name)(_along_axis(_name.lstrip("_")))


@lowers("topk", exact=True)
def _topk(out: Any, x: Operand, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[str]:
    return [f"topk({x}, {text(k)}, {dim}, {largest}).{part}" for part in ("values", "indices")]


@lowers("sort sort.stable", exact=True)
def _sort(out: Any, x: Operand, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[str]:
    return [f"{name}({x}, {dim}, {descending})" for name in ("sort", "argsort")]


@lowers("histc")
def _histogram(out: Any, x: Operand, bins: Any = 100, min: Any = 0, max: Any = 0) -> str:
    if text(min) == text(max):
        raise Unsupported("its range depends on data")
    bins, min, max = text(bins), text(min), text(max)
    over = "/" if x.fake.is_floating_point() else "//"
    place = f"minimum(i64(({x} - {min}) * {bins} {over} ({max} - {min})), {bins} - 1)"
    return f"bincount(where(({x} >= {min}) & ({x} <= {max}), {place}, -1), length={bins})"


# Products

lowers("mm bmm")(_arithmetic("{} @ {}"))


@lowers("addmm")
def _add_product(out: Any, x: Operand, a: Operand, b: Operand, beta: Any = 1, alpha: Any = 1) -> str:
    product = _scaled(f"({a} @ {b})", alpha)
    return product if text(beta) in ("0", "0.0") else f"{product} + {_scaled(str(x), beta)}"


# Shapes


def _subscript(x: Operand, dim: int, item: object) -> str:
    return f"[{':, ' * (dim % max(x.fake.ndim, 1))}{text(item)}]"


def _range(start: Any, end: Any, step: Any = 1) -> str:
    is_open = end is None or (isinstance(end, int) and end >= 2**62)
    bounds = f"{'' if start is None else text(start)}:{'' if is_open else text(end)}"
    return bounds if text(step) == "1" else f"{bounds}:{text(step)}"


@lowers("view _unsafe_view squeeze.dims squeeze.dim squeeze unsqueeze", exact=True)
def _reshape(out: Any, x: Operand, *_: Any) -> str:
    return str(x) if text(out.shape) == text(x.fake.shape) else f"reshape({x}, {text(out.shape)})"


@lowers("expand", exact=True)
def _expand(out: Any, x: Operand, *_: Any, **__: Any) -> str:
    return str(x) if text(out.shape) == text(x.fake.shape) else f"broadcast_to({x}, {text(out.shape)})"


lowers("permute", exact=True)(_call("permute"))
lowers("flip", exact=True)(_call("torch.flip"))
lowers("repeat", exact=True)(_call("tile"))
lowers("select.int", exact=True)(lambda out, x, dim, index: f"{x}{_subscript(x, dim, index)}")


@lowers("slice.Tensor", exact=True)
def _slice(out: Any, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> str:
    items = _range(start, end, step)
    return str(x) if items in (":", "0:") else f"{x}{_subscript(x, dim, items)}"


@lowers("split_with_sizes", exact=True)
def _split(out: Any, x: Operand, sizes: list[Any], dim: int = 0) -> list[str]:
    return [_slice(out, x, dim, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]


@lowers("cat", exact=True)
def _concatenate(out: Any, tensors: list[Operand], dim: int = 0) -> str:
    # PyTorch skips an empty vector among tensors of any rank.
    return f"concatenate({text([_as(x, out.dtype) for x in tensors if x.fake.ndim == out.ndim])}, {dim})"


@lowers("constant_pad_nd", exact=True)
def _pad(out: Any, x: Operand, widths: list[Any], value: Any = 0) -> str:
    return f"F.pad({x}, {text(widths)}, value={text(value)})"


# Indexing

lowers("embedding", exact=True)(lambda out, table, index, *_, **__: f"{table}[{index}]")
lowers("gather", exact=True)(lambda out, x, dim, index, **_: f"gather({x}, {dim}, {index})")
lowers("index_select", exact=True)(_call("index_select"))
lowers("scatter.src scatter.value", exact=True)(_call("scatter"))
lowers("scatter_add")(_call("scatter_add"))


@lowers("scatter_reduce.two")
def _scatter_reduce(out: Any, x: Operand, dim: int, index: Operand, source: Operand, how: str, **options: bool) -> str:
    return f"scatter_reduce({x}, {dim}, {index}, {source}, {how!r}, include_self={options.get('include_self', True)})"


def _indices(indices: list[Operand | None]) -> str:
    if any(index and index.fake.dtype in (torch.bool, torch.uint8) for index in indices):
        raise Unsupported("a mask selects a number of elements that depends on data")
    return f"[{', '.join(str(index or ':') for index in indices)}]"


lowers("index.Tensor", exact=True)(lambda out, x, indices: f"{x}{_indices(indices)}")


@lowers("slice_scatter", exact=True)
def _store_slice(
    out: Any, x: Operand, source: Operand, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> str:
    return f"{x}; {{y}}{_subscript(x, dim, _range(start, end, step))} = {source}"


@lowers("index_put", exact=True)
def _store(out: Any, x: Operand, indices: list[Operand | None], values: Operand, accumulate: bool = False) -> str:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.fake.dtype == torch.bool and values.fake.ndim == 0 and not accumulate:
        return f"where({mask}[...{', None' * (out.ndim - mask.fake.ndim)}], {_as(values, out.dtype)}, {x})"
    subscript = _indices(indices)
    if not accumulate:
        return f"{x}; {{y}}{subscript} = {values}"
    # The indexed axes become one, along which index_add can work.
    given = {axis: index for axis, index in enumerate(indices) if index}
    first, last = min(given), max(given)
    if len(given) != last - first + 1:
        raise Unsupported("it accumulates along axes that are not neighbours")
    place = str(given[first])
    for axis in range(first + 1, last + 1):
        size = text(out.shape[axis])
        place = f"({place} * {size} + {given[axis]} % {size})"
    before, after = out.shape[:first], out.shape[last + 1 :]
    merged = text((*before, math.prod(out.shape[first : last + 1]), *after))
    source = f"broadcast_to({values}, {x}{subscript}.shape).reshape({text((*before, f'{place}.size', *after))})"
    added = f"index_add({x}.reshape({merged}), {first}, {place}.reshape({place}.size), {source})"
    return cast(f"{added}.reshape({x}.shape)", out.dtype)
