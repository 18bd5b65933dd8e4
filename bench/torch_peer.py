"""The suite in PyTorch. On f32 copies of the inputs, the same functions are the reference for everyone's results."""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.suite import Case

Results = tuple[Tensor, ...]
E4M3 = torch.float8_e4m3fn
TYPES = {
    **{"bool": torch.bool, "i8": torch.int8, "i32": torch.int32, "i64": torch.int64},
    **{"e4m3": E4M3, "bf16": torch.bfloat16, "f32": torch.float32},
}


def to_fp8(x: Tensor) -> Tensor:
    return x.clamp(-448, 448).to(E4M3)


def blend(A: Tensor, B: Tensor, m: Tensor) -> Results:
    return (A * m + B * (1 - m),)


def blend_fp8(A: Tensor, B: Tensor, m: Tensor) -> Results:
    return (blend(A.half(), B.half(), m.half())[0].to(E4M3),)


def silu_and_mul(x: Tensor) -> Results:
    gate, up = x.chunk(2, -1)
    return (F.silu(gate) * up,)


def silu_and_mul_fp8(x: Tensor, scale: Tensor) -> Results:
    return (to_fp8(silu_and_mul(x)[0] / scale),)


def rms_norm(x: Tensor, w: Tensor) -> Results:
    return (F.rms_norm(x, w.shape, w, 1e-6),)


def quantise(h: Tensor) -> Results:
    scale = h.abs().amax(-1, keepdim=True).float().clamp(min=1e-10) / 448
    return to_fp8(h / scale), scale


def rms_norm_fp8(x: Tensor, w: Tensor) -> Results:
    return quantise(*rms_norm(x, w))


def add_rms_norm_fp8(x: Tensor, residual: Tensor, w: Tensor) -> Results:
    total = x + residual
    return *rms_norm_fp8(total, w), total


def add_rms_norm_fp8_group(x: Tensor, residual: Tensor, w: Tensor) -> Results:
    total = x + residual
    return *quantise(rms_norm(total, w)[0].view(len(x), -1, 128)), total


def softmax(x: Tensor) -> Results:
    return (x.softmax(-1),)


def rope(x: Tensor, cosines: Tensor, sines: Tensor) -> Results:
    (a, b), c, s = x.chunk(2, -1), cosines[:, None], sines[:, None]
    return (torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype),)


def cross_entropy(x: Tensor, target: Tensor) -> Results:
    return (F.cross_entropy(x, target, reduction="none").float(),)


def transpose_cast(x: Tensor) -> Results:
    return (x.T.to(E4M3, memory_format=torch.contiguous_format),)


def router(x: Tensor, bias: Tensor, groups: int, kept: int, k: int, variation: str) -> Results:
    scores = x.float().softmax(-1) if variation == "softmax" else x.float().sigmoid()
    biased = scores + bias
    if kept < groups:
        grouped = biased.view(len(x), groups, -1)
        totals = grouped.amax(-1) if variation == "by_max" else grouped.topk(2).values.sum(-1)
        keep = torch.zeros_like(totals, dtype=torch.bool).scatter(1, totals.topk(kept).indices, True)
        biased = grouped.where(keep[..., None], -torch.inf if variation == "mask_inf" else 0).flatten(1)
    indices = biased.topk(k).indices
    weights = scores.gather(1, indices)
    return weights / weights.sum(-1, keepdim=True) * 2.5, indices.int()


def softmax_backward(x: Tensor, dy: Tensor) -> Results:
    return tuple(torch.func.vjp(softmax, x)[1]((dy,)))


def swiglu_backward(x: Tensor, dy: Tensor, u: Tensor) -> Results:
    return tuple(torch.func.vjp(lambda gate, up: F.silu(gate) * up, x, u)[1](dy))


def rms_norm_backward(x: Tensor, dy: Tensor, w: Tensor) -> Results:
    return tuple(torch.func.vjp(rms_norm, x, w)[1]((dy,)))


def cross_entropy_backward(x: Tensor, target: Tensor) -> Results:
    (loss,), pull_back = torch.func.vjp(partial(cross_entropy, target=target), x)[:2]
    return loss, *pull_back((torch.ones_like(loss),))


@cache
def unit_scale(device: torch.device) -> Tensor:
    return torch.ones((), device=device)


def linear(a: Tensor, b: Tensor) -> Results:
    """cuBLAS takes fp8 only from sm_89 on, in both operands, and with the summed axis contiguous in each."""
    if a.dtype == E4M3 and (a.is_cpu or torch.cuda.get_device_capability(a.device) >= (8, 9)):
        one = unit_scale(a.device)
        return (torch._scaled_mm(a, b.contiguous().T, one, one, out_dtype=torch.bfloat16),)
    wide = torch.bfloat16 if a.dtype == E4M3 else a.dtype
    return (a.to(wide) @ b.to(wide).T,)


def matmul(a: Tensor, b: Tensor) -> Results:
    return linear(a, b.T)


FUNCTIONS: list[Callable[..., Results]] = [
    *(blend, blend_fp8, silu_and_mul, silu_and_mul_fp8, rms_norm, rms_norm_fp8, add_rms_norm_fp8),
    *(add_rms_norm_fp8_group, softmax, rope, cross_entropy, transpose_cast),
    *(softmax_backward, swiglu_backward, rms_norm_backward, cross_entropy_backward),
]


def function(case: Case) -> Callable[..., Results]:
    if case.is_router:
        return partial(router, **case.constants, variation=case.family.removeprefix("router_"))
    if case.is_product:
        return matmul if case.family.startswith("matmul") else linear
    return next(each for each in FUNCTIONS if each.__name__ == case.family)


def random_inputs(case: Case, device: str, seed: int) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    inputs = {}
    for name, tensor in case.inputs().items():
        if tensor.type in ("bool", "i64"):
            values = torch.randint(2 if tensor.type == "bool" else case.width, tensor.shape, device=device)
        else:
            values = torch.randn(tensor.shape, device=device)
            values = values.abs() + 0.1 if name == "scale" else values / 10 if name == "bias" else values
        inputs[name] = values.to(TYPES[tensor.type])
    return inputs


def check_results(case: Case, inputs: dict[str, Tensor], results: Results, rounds_often: bool) -> None:
    """Raises if a result is further from the reference than its type explains.

    PyTorch `rounds_often`, to bf16 after each operation. A router may settle one near tie in 1,000 tokens another way.
    """
    wide = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()}
    for position, (result, reference) in enumerate(zip(results, function(case)(**wide), strict=True)):
        actual, expected = result.float(), reference.float()
        if actual.shape != expected.shape:
            raise ValueError(f"result {position} has the shape {tuple(actual.shape)}")
        relative = {E4M3: 2**-3, torch.bfloat16: 2**-8, torch.float32: 2**-16}.get(result.dtype, 0)
        size = expected.square().mean().sqrt()
        slack = 2**-16 if not rounds_often or case.is_router else 2**-4
        slack = 2**-6 if case.is_product else slack  # tensor cores keep as few as 13 bits of a sum of fp8 products
        bound = relative * expected.abs() + slack * (size + expected.abs()) + (2**-9 if result.dtype == E4M3 else 0)
        wrong = ~((actual - expected).abs() <= bound)
        # One step of e4m3 is so wide that only a few values, those near a tie, may be off by it.
        if result.dtype == E4M3 and not rounds_often and (actual != expected).float().mean() > 0.01:
            wrong = actual != expected
        if int(wrong.reshape(len(wrong), -1).any(1).sum()) > (case.tokens // 1000 if case.is_router else 0):
            raise ValueError(f"result {position} is wrong in {int(wrong.sum())} of {wrong.numel()} places")
