"""Checks and times the matrix products that models use, beside cuBLAS and Triton."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.launches import Compiled
from bench.peers import Timer
from bench.table import table
from bench.workloads import Tensors, Workload, compile_chosen

Function = Callable[..., Tensor]
TOLERANCE = 4e-3  # rounding to bf16 gives 1.7e-3

DEQUANTISED = "y = bf16(dequantize(a, sa, 128) @ dequantize(b, sb, (128, 128)).T)"
INT4 = """nibbles = (b[..., None] >> 4 * arange(8)) & 15
y = a @ bf16((nibbles.reshape(len(b), -1, 128) - 8) * scale[..., None]).reshape(len(b), -1).T"""


@dataclass(frozen=True)
class Product(Workload):
    reference: Function  # of f32 copies of the inputs that are floats
    library: Function | None  # what PyTorch offers for it

    def random_inputs(self, compiled: Compiled, place: str) -> Tensors:
        inputs = super().random_inputs(compiled, place)
        if "sizes" in inputs:
            choices = torch.randint(len(inputs["sizes"]), inputs["a"].shape[:1], device=place)
            inputs["sizes"] = torch.bincount(choices, minlength=len(inputs["sizes"])).int()
        return inputs

    def expected(self, **inputs: Tensor) -> Tensors:
        return {"y": self.reference(**inputs)}


def linear(a: Tensor, b: Tensor) -> Tensor:
    return a.float() @ b.float().T if a.dtype == torch.int8 else a @ b.T


def linear_gelu(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(a, b, bias))


def gated(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return F.silu(a @ b.T) * (a @ c.T)


def block_scaled(a: Tensor, sa: Tensor, b: Tensor, sb: Tensor) -> Tensor:
    return (a * sa.repeat_interleave(128, 1)) @ (b * sb.repeat_interleave(128, 0).repeat_interleave(128, 1)).T


def int4(a: Tensor, b: Tensor, scale: Tensor) -> Tensor:
    nibbles = b[..., None] >> 4 * torch.arange(8, device=b.device) & 15
    return a @ ((nibbles.reshape(len(b), -1, 128) - 8) * scale[..., None]).bfloat16().float().reshape(len(b), -1).T


def experts(a: Tensor, b: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([rows @ weights for rows, weights in zip(a.split(sizes.tolist()), b, strict=True)])


def grouped_mm(a: Tensor, b: Tensor, sizes: Tensor) -> Tensor:
    return torch._grouped_mm(a, b, sizes.cumsum(0, dtype=torch.int32))


def products(n: int, one: Tensor) -> Iterator[Product]:
    """`n` is 4,096, but in a dry run."""

    def scaled_mm(a: Tensor, b: Tensor) -> Tensor:
        return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16)

    def square(element: str) -> str:
        return f"a={element}[{n},{n}] b={element}[{n},{n}]"

    def scaled(rows: int, depth: int, columns: int) -> str:
        matrices = f"a=e4m3[{rows},{depth}] b=e4m3[{columns},{depth}]"
        return f"{matrices} sa=f32[{rows},{depth // 128}] sb=f32[{columns // 128},{depth // 128}]"

    bf16, wide, deep = square("bf16"), 4 * n, max(n // 512 * 896, 128)
    yield Product("bf16", "y = a @ b.T", bf16, linear, linear)
    yield Product("bf16, a @ b", "y = a @ b", bf16, lambda a, b: a @ b, lambda a, b: a @ b)
    yield Product("bf16, a.T @ b", "y = a.T @ b", bf16, lambda a, b: a.T @ b, lambda a, b: a.T @ b)
    yield Product("bias and gelu", "y = gelu(a @ b.T + bias)", f"{bf16} bias=bf16[{n}]", linear_gelu, linear_gelu)
    yield Product("gated", "y = silu(a @ b.T) * (a @ c.T)", f"{bf16} c=bf16[{n},{n}]", gated, gated)
    for rows in (n // 8, n // 32):
        yield Product(f"{rows} rows", "y = a @ b.T", f"a=bf16[{rows},{n}] b=bf16[{n},{n}]", linear, linear)
    yield Product("fp8", "y = bf16(a @ b.T)", square("e4m3"), linear, scaled_mm, fast=True)
    yield Product("int8", "y = a @ b.T", square("i8"), linear, lambda a, b: torch._int_mm(a, b.T))
    yield Product("block-scaled", DEQUANTISED, scaled(n, deep, n), block_scaled, None, fast=True)
    groups = f"a=bf16[{wide},{n // 2}] b=bf16[{n // 32},{n // 2},{n * 3 // 8}] sizes=i32[{n // 32}]"
    yield Product("experts", "y = ragged_dot(a, b, sizes)", groups, experts, grouped_mm)
    for rows in (1, 64):
        weights = f"a=bf16[{rows},{2 * n}] b=bf16[{wide},{2 * n}]"
        yield Product(f"decode bf16, {rows}", "y = a @ b.T", weights, linear, linear)
        yield Product(
            f"decode block-scaled, {rows}", DEQUANTISED, scaled(rows, 2 * n, wide), block_scaled, None, fast=True
        )
    packed = f"a=bf16[1,{2 * n}] b=i32[{wide},{n // 4}] scale=bf16[{wide},{n // 64}]"
    yield Product("decode int4, 1", INT4, packed, int4, None)


def triton_linear(a: Tensor, b: Tensor) -> Tensor:
    from bench.triton_kernels import matmul

    (m, k), n = a.shape, len(b)
    y = torch.empty(m, n, dtype=torch.bfloat16, device=a.device)
    rows, columns, depth, warps = (16, 64, 256, 4) if m <= 16 else (128, 256, 128 // a.itemsize, 8)
    blocks = -(-m // rows) * -(-n // columns)
    matmul[(blocks,)](a, b, y, m, n, k, False, True, rows, columns, depth, None, num_warps=warps, num_stages=3)
    return y


def time_peers(timer: Timer, product: Product, sets: list[Tensors]) -> list[str]:
    """PyTorch has most of these only on a GPU."""
    has_triton = product.reference is linear and sets[0]["a"].is_floating_point()
    times = []
    for peer in (product.library, triton_linear if has_triton else None):
        if peer is None or timer.device.is_simulated:
            times.append("")
            continue
        peer(**sets[0])
        times.append(f"{timer.time_function(peer, sets):.1f}")
    return times


def time_products(device_name: str, patterns: list[str]) -> int:
    timer = Timer(device_name)
    listed = products(128 if timer.device.is_simulated else 4096, torch.ones((), device=timer.place))
    rows = []
    for product, compiled in compile_chosen(listed, patterns, timer.device.arch):
        sets = product.input_sets(timer, compiled)
        time = product.time_frit(timer, compiled, sets, TOLERANCE)
        flop = 2 * math.prod(compiled.tensors["y"].shape) * sets[0]["a"].shape[1] * (1 + ("c" in sets[0]))
        share = f"{timer.stopwatch.time_copy(compiled.least_bytes) / time:.0%}" if "decode" in product.name else ""
        rows.append([product.name, f"{time:.1f}", *time_peers(timer, product, sets), f"{flop / time / 1e6:.0f}", share])
    print(timer.device.model)
    print(table(["product", "frit, us", "PyTorch", "Triton", "frit's TFLOP/s", "of a copy"], rows, text_columns=1))
    return 0
