"""The cases that every benchmark runs."""

import math
import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

TOKENS = (1, 64, 2048, 16384)
ROW_LENGTHS = (256, 1024, 4096, 7168, 16384, 32768, 131072)
MAX_ELEMENTS = 1 << 28  # in one tensor; larger cases are left out
FEW_ROWS = 16
ELEMENT_BYTES = {
    **dict.fromkeys(("bool", "i8", "u8", "e4m3", "e5m2", "e8m0"), 1),
    **dict.fromkeys(("bf16", "f16", "i16", "u16"), 2),
    **dict.fromkeys(("f32", "i32", "u32"), 4),
    **dict.fromkeys(("f64", "i64", "u64"), 8),
}


@dataclass(frozen=True)
class Tensor:
    type: str
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.type]


@dataclass(frozen=True)
class Case:
    family: str
    width: int  # the length of a row; in a matrix product, of the axis that is summed
    program: str
    arguments: str  # as for `frit run --in`, with T for the tokens and N for the width
    broadcast: tuple[str, ...] = ()  # the inputs that many threads share, which stay in the cache
    constants: dict[str, int] = field(default_factory=dict, hash=False)
    usual_tokens: tuple[int, ...] = TOKENS
    tokens: int = TOKENS[-1]
    fast: bool = False

    @property
    def name(self) -> str:
        return f"{self.family}/{self.width}"

    @property
    def label(self) -> str:
        return f"{self.name} x{self.tokens}{' fast' if self.fast else ''}"

    @property
    def is_router(self) -> bool:
        return self.family.startswith("router")

    @property
    def is_product(self) -> bool:
        return "@" in self.program

    @property
    def is_tiled_product(self) -> bool:
        """Its speed is bound by arithmetic, and not by memory."""
        return self.is_product and self.tokens > FEW_ROWS

    def words(self) -> list[str]:
        sizes = {"T": self.tokens, "N": self.width, "2N": 2 * self.width}
        text = re.sub(r"\b(T|N|2N)\b", lambda size: str(sizes[size[0]]), self.arguments)
        return text.split() + [f"{name}={value}" for name, value in self.constants.items()]

    def inputs(self) -> dict[str, Tensor]:
        found = (re.fullmatch(r"(\w+)=(\w+)\[(.+)\]", word) for word in self.words())
        return {m[1]: Tensor(m[2], tuple(map(int, m[3].split(",")))) for m in found if m}

    def fits(self) -> bool:
        return all(math.prod(tensor.shape) <= MAX_ELEMENTS for tensor in self.inputs().values())


BLEND = "C = A*m + B*(1-m)"
GATED = "n = x.shape[-1] // 2\nh = silu(x[:, :n]) * x[:, n:]\n"
NORM = "h = rms_norm(x, w, 1e-6)\n"
ADD_NORM = "total = x + residual\nh = rms_norm(total, w, 1e-6)\n"
GROUPS = "h = h.reshape(len(x), -1, 128)\n"
QUANTISE = "scale = maximum(f32(max(abs(h), -1, keepdims=True)), 1e-10) / 448\nq = e4m3(h / scale)\n"
ROPE = """
a, b = x[..., :64], x[..., 64:]
c, s = cosines[:, None, :], sines[:, None, :]
y = bf16(concatenate([a*c - b*s, b*c + a*s], -1))
"""
CROSS_ENTROPY = "loss = logsumexp(f32(x), -1) - take_along_axis(x, target[:, None], -1)[:, 0]"
CROSS_ENTROPY_BACKWARD = CROSS_ENTROPY + "\ndx = grad(sum(loss), x)\nreturn loss, dx"
LINEAR = "y = bf16(a @ b.T)"
ROUTER = "y, indices = fused_add_topk_div(x, bias, groups, kept, 2, k, True, 2.5)"
# The same router as a user might write it, with the parts that models disagree on left open.
WRITTEN_ROUTER = """
tokens, experts = x.shape
s = {score}
c = (s + bias).reshape(tokens, groups, experts // groups)
_, best = topk({group_score}, kept)
keep = any(best[:, None, :] == arange(groups)[:, None], -1)
_, indices = topk(where(keep[:, :, None], c, {mask}).reshape(tokens, experts), k)
y = f32(take_along_axis(s, indices, -1))
y = y / sum(y, -1, keepdims=True) * 2.5
return y, indices
"""


def router(family: str, experts: int, groups: int, kept: int, program: str = ROUTER) -> Case:
    return Case(
        family, experts, program, "x=bf16[T,N] bias=f32[N]", ("bias",), {"groups": groups, "kept": kept, "k": 8}
    )


def written_router(family: str, **parts: str) -> Case:
    usual = {"score": "sigmoid(x)", "group_score": "sum(topk(c, 2)[0], -1)", "mask": "0"}
    return router(family, 256, 8, 4, WRITTEN_ROUTER.format_map(usual | parts))


def model_cases(n: int) -> list[Case]:
    added, returns = "x=bf16[T,N] residual=bf16[T,N] w=bf16[N]", "return q, scale, total"
    return [
        Case("silu_and_mul", n, GATED + "y = h", "x=bf16[T,2N]"),
        Case("silu_and_mul_fp8", n, GATED + "y = e4m3(h / scale)", "x=bf16[T,2N] scale=f32[1]", ("scale",)),
        Case("rms_norm_fp8", n, NORM + QUANTISE + "return q, scale", "x=bf16[T,N] w=bf16[N]", ("w",)),
        Case("add_rms_norm_fp8", n, ADD_NORM + QUANTISE + returns, added, ("w",)),
        Case("add_rms_norm_fp8_group", n, ADD_NORM + GROUPS + QUANTISE + returns, added, ("w",)),
    ]


def backward_cases(n: int) -> list[Case]:
    rows = "x=bf16[T,N] dy=bf16[T,N]"
    return [
        Case("softmax_backward", n, "dx = vjp(softmax(x), x, dy)", rows),
        Case("swiglu_backward", n, "dx, du = vjp(silu(x) * u, (x, u), dy)", rows + " u=bf16[T,N]"),
        Case("rms_norm_backward", n, "dx, dw = vjp(rms_norm(x, w, 1e-6), (x, w), dy)", rows + " w=bf16[N]", ("w",)),
    ]


def product_cases(element: str) -> list[Case]:
    left = f"a={element}[T,N]"
    return [
        Case(f"linear_{element}", 4096, LINEAR, f"{left} b={element}[4096,N]", usual_tokens=(4096,)),
        Case(f"matmul_{element}", 4096, "y = bf16(a @ b)", f"{left} b={element}[N,4096]", usual_tokens=(4096,)),
        Case(f"decode_{element}", 8192, LINEAR, f"{left} b=e4m3[8192,N]", ("a",), usual_tokens=(1, 16)),
    ]


CASES = [
    Case("blend", 4096, BLEND, "A=bf16[T,N] B=bf16[T,N] m=bf16[T,N]"),
    Case("blend_fp8", 4096, BLEND, "A=e4m3[T,N] B=e4m3[T,N] m=bool[T,N]"),
    *model_cases(4096),
    *model_cases(7168),
    *(Case("rms_norm", n, NORM + "y = h", "x=bf16[T,N] w=bf16[N]", ("w",)) for n in ROW_LENGTHS),
    *(Case("softmax", n, "y = softmax(x)", "x=bf16[T,N]") for n in ROW_LENGTHS),
    Case("rope", 4096, ROPE, "x=bf16[T,32,128] cosines=f32[T,64] sines=f32[T,64]", ("cosines", "sines")),
    *(Case("cross_entropy", n, CROSS_ENTROPY, "x=bf16[T,N] target=i64[T]", ("target",)) for n in (32000, 129280)),
    Case("transpose_cast", 4096, "y = e4m3(x.T)", "x=bf16[T,N]"),
    router("router_deepseek", 256, 8, 4),
    router("router_kimi", 384, 1, 1),
    written_router("router_written"),
    written_router("router_by_max", group_score="max(c, -1)"),
    written_router("router_mask_inf", mask="-inf"),
    written_router("router_softmax", score="softmax(x)"),
    router("router_other", 144, 8, 4),
    router("router_other", 160, 8, 3),
    *backward_cases(4096),
    Case("cross_entropy_backward", 32000, CROSS_ENTROPY_BACKWARD, "x=bf16[T,N] target=i64[T]", ("target",)),
    *product_cases("bf16"),
    *product_cases("e4m3"),
]

# The kernels on which frit is held to Triton's instruction count and compile time.
FIVE = ("blend/4096", "silu_and_mul/4096", "rms_norm_fp8/4096", "softmax/4096", "router_deepseek/256")


def select(patterns: list[str], tokens: list[int], every_size: bool = False) -> list[Case]:
    """The cases whose family or name matches a shell pattern, at each count that fits.

    With no counts, a case has the largest of its usual ones, or all of them.
    """

    def matches(case: Case, pattern: str) -> bool:
        return fnmatchcase(case.name, pattern) or case.family == pattern or (pattern == "five" and case.name in FIVE)

    for pattern in patterns:
        if not any(matches(case, pattern) for case in CASES):
            raise SystemExit(f"no case matches '{pattern}'. The cases: {' '.join(case.name for case in CASES)}")
    chosen = []
    for case in CASES:
        if not patterns or any(matches(case, pattern) for pattern in patterns):
            sized = [each for count in tokens or case.usual_tokens if (each := replace(case, tokens=count)).fits()]
            chosen += sized if tokens or every_size else sized[-1:]
    return chosen
