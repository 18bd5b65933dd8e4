"""What differs between NumPy, PyTorch, CuPy and JAX. None is imported until one of its arrays arrives."""

import functools
import importlib
import numbers
import sys
from collections.abc import Callable
from typing import Any

from frit._results import Error

# From the language's names to those that the frameworks share.
TYPE_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
LEGACY_STREAM = 1
NO_SYNCHRONISATION = -1

# A DLPack capsule; the elements' true type, if they had to go as integers; and any strides to use in place of its own.
Loan = tuple[object, str | None, list[int]]


class Framework:
    # Its arrays are never written once made, and it has no stream to share.
    is_immutable = False
    # Where its type has DLPack's table of C functions, that stands in for `lend` and `stream`.
    may_exchange = False
    # Called once at the start of a call.
    begin: Callable[[], None] | None = None
    # Called on each of the caller's arrays before the launch, and on each that was written after it. If a check gives
    # True, autograd must see the call, which then goes through frit._autograd.
    check: Callable[[Any], bool] | None = None
    wrote: Callable[[Any], None] | None = None

    def __init__(self, module: Any) -> None:
        self.module = module

    def lend(self, array: Any) -> Loan:
        raise NotImplementedError

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        """A row-major array, on the device of `like`."""
        raise NotImplementedError

    def stream(self, gpu: int) -> int:
        return LEGACY_STREAM


def stored_shape(shape: list[Any], type: str) -> list[Any]:
    """e2m1 is held two to a byte."""
    if type != "e2m1":
        return shape
    if not shape or shape[-1] % 2:
        raise Error(f"an e2m1 output needs a last axis of even size, and has the shape {shape}")
    return [*shape[:-1], shape[-1] // 2]


@functools.cache
def _numpy_type(type: str) -> Any:
    name = TYPE_NAMES.get(type, "uint8")
    if not name.startswith(("bfloat", "float8")):
        return importlib.import_module("numpy").dtype(name)
    try:
        return getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise Error(f"NumPy has no {name}; install ml_dtypes 0.5 or later", "system") from None


def _as_integers(array: Any) -> tuple[Any, str | None]:
    """NumPy's DLPack knows nothing of the types that ml_dtypes adds."""
    if array.dtype.isbuiltin != 2:
        return array, None
    name = array.dtype.type.__name__
    if name not in TYPE_NAMES.values():
        advice = "; pack two to a byte in uint8, and use bitcast(x, e2m1)" if name == "float4_e2m1fn" else ""
        raise Error(f"frit takes no arrays of {name}{advice}")
    return array.view(f"u{array.itemsize}"), name


class NumPy(Framework):
    def lend(self, array: Any) -> Loan:
        array, type = _as_integers(array)
        try:
            return array.__dlpack__(max_version=(1, 1)), type, []
        except TypeError:  # before NumPy 2.1
            return array.__dlpack__(), type, []

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        return self.module.empty(stored_shape(shape, type), _numpy_type(type))


class CuPy(Framework):
    def lend(self, array: Any) -> Loan:
        array, type = _as_integers(array)
        # CuPy 14.2 divides by the item size without a sign, so its capsule has a huge stride for a negative one.
        if any(stride % array.itemsize for stride, size in zip(array.strides, array.shape, strict=True) if size > 1):
            raise Error(f"an array's strides {array.strides} are not whole numbers of its {array.dtype} elements")
        strides = [stride // array.itemsize for stride in array.strides]
        return array.__dlpack__(stream=NO_SYNCHRONISATION), type, strides

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        with like.device:
            return self.module.empty(stored_shape(shape, type), _numpy_type(type))

    def stream(self, gpu: int) -> int:
        with self.module.cuda.Device(gpu):
            return int(self.module.cuda.get_current_stream().ptr)


class Jax(Framework):
    is_immutable = True

    def lend(self, array: Any) -> Loan:
        if array.dtype.name not in TYPE_NAMES.values():
            raise Error(f"frit takes no JAX arrays of {array.dtype.name}")
        return array.block_until_ready().__dlpack__(), None, []

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        (device,) = like.devices()
        stored = self.module.dtypes.canonicalize_dtype(_numpy_type(type))
        array = self.module.numpy.zeros(stored_shape(shape, type), stored, device=device)
        return array if array.size > 1 else array.copy()  # a lone zero may be a constant that JAX shares


def _cannot_trace(cause: str) -> Error:
    return Error(f"{cause}, and PyTorch cannot see a frit program's kernels; call it through frit.torch.custom_op")


def _refusal_of_tracers(state: Any) -> Callable[[], None]:
    """A check that nothing is watching PyTorch's operators. A tracer would record the empty outputs and no kernel."""
    dispatch_modes, is_jit_tracing = state._len_torch_dispatch_stack, state._is_tracing
    has_transform, has_function_mode = state._are_functorch_transforms_active, state._is_torch_function_mode_enabled

    def check() -> None:
        # The last test is slow, and a tracer that works before dispatch always has a function mode too.
        if dispatch_modes() or (
            has_function_mode() and state._dispatch_tls_is_dispatch_key_included(state.DispatchKey.PreDispatch)
        ):
            raise _cannot_trace("a dispatch mode is active, as under make_fx, torch.export or FakeTensorMode")
        if is_jit_tracing():
            raise _cannot_trace("torch.jit.trace is recording")
        if has_transform():
            raise _cannot_trace("a transform of torch.func is active")

    return check


class Torch(Framework):
    may_exchange = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._types = {ours: getattr(module, name) for ours, name in TYPE_NAMES.items() if hasattr(module, name)}
        self._types["e2m1"] = getattr(module, "float4_e2m1fn_x2", module.uint8)
        self._float8 = {type: ours for ours, type in self._types.items() if "float8" in str(type)}
        self.begin = _refusal_of_tracers(module._C)
        self.check = self._check
        # So that autograd notices if it had saved the old contents. Before 2.5 it refuses an inference tensor.
        self.wrote = module.autograd.graph.increment_version if module.__version__ >= (2, 5) else self._wrote

    def _check(self, tensor: Any) -> bool:
        if tensor.is_neg():
            raise Error("a tensor is lazily negated; pass tensor.resolve_neg()")
        return tensor.requires_grad and self.module.is_grad_enabled()  # type: ignore[no-any-return]

    def _wrote(self, tensor: Any) -> None:
        if not tensor.is_inference():
            self.module.autograd.graph.increment_version(tensor)

    def lend(self, array: Any) -> Loan:
        array = array.detach()
        type = self._float8.get(array.dtype)
        return self.module.utils.dlpack.to_dlpack(array.view(self.module.uint8) if type else array), type, []

    def empty(self, shape: list[int], type: str, like: Any) -> Any:
        if type not in self._types:
            raise Error(f"PyTorch {self.module.__version__} has no {TYPE_NAMES[type]}", "system")
        return like.new_empty(stored_shape(shape, type), dtype=self._types[type])

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)


_FRAMEWORKS: dict[str, tuple[str, Callable[[Any], Framework]]] = {
    "torch": ("Tensor", Torch),
    "numpy": ("ndarray", NumPy),
    "cupy": ("ndarray", CuPy),
    "jax": ("Array", Jax),
}
_loaded: dict[str, Framework] = {}


def framework_of(kind: type) -> Framework | None:
    """The one whose arrays have this type."""
    # A wrapper of frit's own brings its framework along.
    if isinstance(own := getattr(kind, "framework", None), Framework):
        return own
    for name, (base, make) in _FRAMEWORKS.items():
        module = sys.modules.get(name)
        if module is None:
            continue
        if name == "jax" and issubclass(kind, module.core.Tracer):
            raise Error(
                "a frit program cannot be traced by JAX; call it outside jax.jit, or through frit.jax.custom_call"
            )
        if name == "torch" and issubclass(kind, module.fx.Proxy | module.SymInt | module.SymFloat | module.SymBool):
            raise _cannot_trace(f"an argument is a tracer's {kind.__name__}")
        if not issubclass(kind, getattr(module, base)):
            continue
        if name == "torch" and getattr(kind, "__torch_dispatch__", None) is not module.Tensor.__torch_dispatch__:
            raise Error(f"a {kind.__name__} has no memory of its own to lend; see frit.torch.custom_op")
        return _loaded.setdefault(name, make(module))
    return None


def as_number(value: Any, name: str) -> bool | int | float:
    """The plain Python number that `value` stands for."""
    numpy = sys.modules.get("numpy")
    number = value.item() if numpy and isinstance(value, numpy.generic) else value
    if isinstance(number, bool):
        return number
    if isinstance(number, numbers.Integral):
        return int(number)
    if isinstance(number, numbers.Real):
        return float(number)
    advice = "; for_each calls a program for each item of a list" if isinstance(value, list) else ""
    raise TypeError(
        f"'{name}' must be a number or an array of PyTorch, NumPy, CuPy or JAX, "
        f"or else None, a type, a string or a tuple, not {type(value).__name__}{advice}"
    )
