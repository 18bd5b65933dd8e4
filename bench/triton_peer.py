"""Compiles the Triton kernels, with or without a GPU, into the same form as frit's."""

import re
import resource
import time
from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from bench import triton_kernels as kernels
from bench.launches import Argument, Compiled, Launch, compile_frit, placeholder
from bench.suite import ELEMENT_BYTES, FEW_ROWS, Case, Tensor

TYPES = {"bool": "u8", "e4m3": "fp8e4nv", "e5m2": "fp8e5", "f16": "fp16", "f32": "fp32"}  # the rest keep their names
MAX_ROW_IN_REGISTERS = 32768
STREAMED_BLOCK = 8192
TILE = 64
OPTIONS = {"enable_fp_fusion": True}


@dataclass(frozen=True)
class Recipe:
    kernel: Any
    blocks: int
    warps: int
    constants: dict[str, Any]
    count: int | None = None  # the one size that is given at launch


def product_recipe(case: Case, arch: str) -> Recipe:
    """Tiles of 128 x 256 outputs and 128 bytes of depth, or narrow and deep ones for a few rows."""
    a, b = case.inputs().values()
    transposed = not case.family.startswith("matmul")
    m, n = case.tokens, b.shape[0 if transposed else 1]
    rows, columns, depth, warps = (16, 64, 256, 4) if m <= FEW_ROWS else (128, 256, 128 // ELEMENT_BYTES[a.type], 8)
    if arch == "sm_89" and a.type == "e4m3":
        columns = min(columns, 128)  # a wider tile spills
    constants = {"M": m, "N": n, "K": case.width, "A_TRANSPOSED": False, "B_TRANSPOSED": transposed}
    tile = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, "WIDEN": None if a.type == b.type else tl.bfloat16}
    return Recipe(kernels.matmul, -(-m // rows) * -(-n // columns), warps, constants | tile)


def recipe(case: Case, arch: str = "sm_90") -> Recipe | None:
    """None for a case that has no Triton kernel."""
    tokens, n, family = case.tokens, case.width, case.family
    block = 1 << (n - 1).bit_length()
    if family in ("blend", "blend_fp8"):
        block = 1024 if family == "blend" else 2048
        return Recipe(kernels.blend, tokens * n // block, 4, {"BLOCK": block}, tokens * n)
    if family in ("silu_and_mul", "silu_and_mul_fp8"):
        return Recipe(getattr(kernels, family), tokens * n // 1024, 4, {"N": n, "BLOCK": 1024})
    if family == "rope":
        return Recipe(kernels.rope, tokens, 4, {"HEADS": n // 128, "HALF": 64})
    if family == "transpose_cast":
        return Recipe(kernels.transpose_cast, -(-tokens // TILE) * (n // TILE), 4, {"N": n, "TILE": TILE}, tokens)
    if family in ("router_deepseek", "router_kimi"):
        constants = {name.upper(): value for name, value in case.constants.items()}
        return Recipe(kernels.router, tokens, 1, {"N": n, "BLOCK": block} | constants)
    if family == "swiglu_backward":
        return Recipe(kernels.swiglu_backward, tokens * n // 1024, 4, {"BLOCK": 1024})
    if case.is_product:
        return product_recipe(case, arch)
    if case.is_router or family in ("rms_norm_backward", "cross_entropy_backward"):
        return None
    if family == "cross_entropy" or block > MAX_ROW_IN_REGISTERS:
        block = STREAMED_BLOCK
    return Recipe(getattr(kernels, family), tokens, max(1, block // 1024), {"N": n, "BLOCK": block})


def has_kernel(case: Case, arch: str = "sm_90") -> bool:
    """Triton has e4m3 only from sm_89 on."""
    return recipe(case) is not None and (int(arch[3:]) >= 89 or "e4m3" not in case.arguments + case.program)


def build(chosen: Recipe, tensors: dict[str, Tensor], arch: str) -> Any:
    """Specialised as Triton's own launcher would: aligned pointers, and a count that is a multiple of 16."""
    names = chosen.kernel.arg_names
    pointers = {name: f"*{TYPES.get(tensor.type, tensor.type)}" for name, tensor in tensors.items()}
    signature = {name: pointers.get(name, "i32") for name in names}
    signature |= dict.fromkeys(chosen.constants, "constexpr")
    aligned = [*tensors, *(["count"] if chosen.count and chosen.count % 16 == 0 else [])]
    hints = {(names.index(name),): [["tt.divisibility", 16]] for name in aligned}
    source = ASTSource(chosen.kernel, signature, chosen.constants, hints)
    return triton.compile(source, GPUTarget("cuda", int(arch[3:]), 32), OPTIONS | {"num_warps": chosen.warps})


def compile_triton(case: Case, arch: str = "sm_90") -> Compiled:
    chosen = recipe(case, arch)
    assert chosen, f"{case.name} has no Triton kernel"
    return compile_recipe(chosen, compile_frit(case, arch).tensors, arch)


def compile_recipe(chosen: Recipe, tensors: dict[str, Tensor], arch: str) -> Compiled:
    kernel = build(chosen, tensors, arch)
    ptx, cubin = kernel.asm["ptx"], kernel.asm["cubin"]
    places = list(tensors)
    arguments = [Argument(8, placeholder(places.index(n)), True) for n in chosen.kernel.arg_names if n in tensors]
    arguments += [Argument(4, chosen.count)] if chosen.count else []
    # Triton adds pointers to scratch memory, which none of these kernels uses.
    parameters = re.findall(r"^\s*\.param ", ptx, re.M)
    arguments += [Argument(8, 0)] * (len(parameters) - len(arguments))
    shared = kernel.metadata.shared
    launch = Launch(kernel.name, chosen.blocks, 32 * chosen.warps, arguments, *resources(cubin), shared, shared)
    return Compiled(f"Triton {triton.__version__}", ptx, cubin, tensors, 0, [launch])


def resources(cubin: bytes) -> tuple[int, int]:
    """The registers and the stack frame, which are attributes 0x2f and 0x11 of the section .nv.info."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(cubin[at : at + size], "little")

    headers = [number(0x28, 8) + 64 * i for i in range(number(0x3C, 2))]
    names = number(headers[number(0x3E, 2)] + 24, 8)
    info = next(each for each in headers if cubin.startswith(b".nv.info\0", names + number(each, 4)))
    at, values = number(info + 24, 8), {0x2F: 0, 0x11: 0}
    while at < number(info + 24, 8) + number(info + 32, 8):
        if cubin[at + 1] in values:
            values[cubin[at + 1]] = max(values[cubin[at + 1]], number(at + 8, 4))
        at += 4 + (number(at + 2, 2) if cubin[at] == 4 else 0)
    return values[0x2F], values[0x11]


def compile_milliseconds(case: Case, repeats: int) -> float:
    """The least CPU time from the kernel's text to a cubin, ptxas included. The first pass is not counted."""

    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    chosen, tensors, times = recipe(case), compile_frit(case).tensors, []
    assert chosen, f"{case.name} has no Triton kernel"
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        for _ in range(repeats + 1):
            start = clock()
            build(chosen, tensors, "sm_90")
            times.append(1000 * (clock() - start))
    return min(times[1:])
