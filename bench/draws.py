"""Draws ordinary programs at ordinary large shapes, as users would bring them."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

TYPES = {"bf16": 5, "f16": 2, "f32": 4}  # with how often each is drawn
WIDTHS = (64, 80, 96, 128, 256, 384, 512, 768, 1024, 1152, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 7168, 8192)
WIDE = (11008, 12288, 14336, 16384, 18432, 28672)
ODD = (17, 33, 50, 77, 100, 127, 197, 257, 300, 577, 784, 1000, 1001, 1500, 2049, 3000, 4097, 5000, 10000)
TINY = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 21, 32)
VOCABULARIES = (21128, 30522, 32000, 32064, 50257, 50304, 51865, 128256, 129280, 151936, 152064, 200019, 256000)
SEQUENCES = (77, 128, 197, 256, 512, 577, 1024, 1500, 2048, 4096)
# Channels and side, from the usual convolutional networks.
FEATURE_MAPS = (
    *((3, 224), (3, 299), (3, 512), (32, 149), (64, 112), (64, 56), (96, 56), (128, 28), (128, 256), (192, 35)),
    *((256, 56), (256, 14), (320, 64), (512, 28), (512, 7), (640, 32), (768, 17), (1024, 14), (1280, 8), (2048, 7)),
)
Shape = Sequence[int]


@dataclass(frozen=True)
class Drawn:
    kind: str
    program: str
    arguments: tuple[str, ...]

    @property
    def command(self) -> str:
        return shlex.join(["python3", "-m", "bench", "floor", self.program, "--in", *self.arguments])


def listed(shape: Shape) -> str:
    return ",".join(map(str, shape))


class Draw:
    """One program. Each kind's method returns its text, and declares its inputs on the way."""

    def __init__(self, random: Random) -> None:
        self.random, self.pick = random, random.choice
        self.type = random.choices(list(TYPES), list(TYPES.values()))[0]
        self.elements = 2 ** random.uniform(24, 28)  # roughly, in the largest tensor
        self.arguments: list[str] = []

    def count(self, others: float) -> int:
        """A batch or a token count that fills the tensor: a power of two, a multiple of 8, or anything."""
        exact = max(1, round(self.elements / others))
        return self.pick((1 << round(math.log2(exact)), exact if exact < 8 else exact // 8 * 8, exact))

    def batched(self, *rest: int) -> list[int]:
        return [self.count(math.prod(rest)), *rest]

    def width(self) -> int:
        return self.pick(self.random.choices((WIDTHS, WIDE, ODD, TINY, VOCABULARIES), (8, 2, 4, 3, 2))[0])

    def matrix(self) -> list[int]:
        shape = self.batched(self.width())
        return shape[::-1] if self.random.random() < 0.1 else shape

    def sequences(self) -> list[int]:
        return self.batched(self.pick(SEQUENCES), self.pick(WIDTHS + ODD[:12]))

    def heads(self) -> list[int]:
        return self.batched(self.pick(SEQUENCES), self.pick((8, 12, 16, 28, 32, 40)), self.pick((64, 80, 96, 128, 256)))

    def images(self) -> list[int]:
        channels, side = self.pick(FEATURE_MAPS)
        return self.batched(channels, side, side)

    def rows(self) -> list[int]:
        return self.pick((self.matrix, self.matrix, self.sequences))()

    def any_shape(self) -> list[int]:
        return self.pick((self.matrix, self.matrix, self.sequences, self.heads, self.images))()

    def tensor(self, name: str, shape: Shape, element: str = "") -> None:
        self.arguments.append(f"{name}={element or self.type}[{listed(shape)}]")

    def view(self, name: str, shape: Shape, is_image: bool = False) -> None:
        """Mostly contiguous. Else a part of a fused projection, a padded or shifted row, a crop, or another order."""
        *front, last = shape
        forms: list[tuple[Shape, str]] = [
            ([*front, 3 * last], f"[...,{last}:{2 * last}]"),
            ([*front, last + -last % 64 + 64], f"[...,:{last}]"),
            ([*front, last + 1], "[...,1:]"),
            ([shape[0] + 1, *shape[1:]], "[1:]"),
            ([2 * shape[0], *shape[1:]], "[::2]"),
        ]
        if is_image:
            n, c, h, w = shape
            forms[:3] = [([n, h, w, c], ".transpose(0,3,1,2)")] * 3 + [([n, c, h + 2, w + 2], "[...,1:-1,1:-1]")]
        elif len(shape) == 2:
            forms.append((shape[::-1], ".T"))
        elif len(shape) > 2:
            forms.append(([shape[0], shape[1] + 1, *shape[2:]], "[:,:-1]"))
            forms.append(([shape[1], shape[0], *shape[2:]], f".transpose(1,0,{listed(range(2, len(shape)))})"))
        base, operations = self.pick(forms) if self.random.random() < 0.25 else (shape, "")
        self.arguments.append(f"{name}={self.type}[{listed(base)}]{operations}")

    def pointwise(self) -> str:
        shape = self.any_shape()
        form = self.pick(("unary", "binary", "broadcast", "broadcast", "mask", "gated", "join", "update"))
        self.view("x", shape)
        if form == "unary":
            return self.pick(("relu(x)", "gelu(x)", "silu(x)", "tanh(x)", "e4m3(x * 0.5)", "f32(x) * 2", "x > 0"))
        if form == "broadcast":
            axis = self.random.randrange(len(shape))
            self.tensor("s", [shape[axis]] + [1] * (len(shape) - 1 - axis))
            self.tensor("b", [shape[axis]] + [1] * (len(shape) - 1 - axis))
            return self.pick(("x * s + b", "relu(x * s + b)", "(x - b) / s"))
        if form == "mask":
            self.tensor("m", shape[self.random.randrange(len(shape)) :], "bool")
            return self.pick(("where(m, x, 0)", "where(m, x, -inf)", "x * m * 1.25"))
        if form == "gated" and shape[-1] % 2 == 0:
            return "a, b = split(x, 2, -1); y = silu(a) * b"
        self.view("z", shape)
        if form == "join":
            return f"{self.pick(('concatenate', 'stack'))}((x, z), {self.random.randrange(len(shape))})"
        if form == "update":
            return self.pick(("x += z", "x -= 0.01 * z", "x[...] = lerp(x, z, 0.1)"))
        return self.pick(("x + z", "relu(x + z)", "x * sigmoid(z)", "x / (abs(z) + 1e-6)", "maximum(x, z)"))

    def reduction(self) -> str:
        shape = self.any_shape()
        self.view("x", shape)
        axes = sorted(self.random.sample(range(len(shape)), self.random.randint(1, len(shape))))
        if self.random.random() < 0.4:
            axes = [self.pick((0, len(shape) - 1, self.random.randrange(len(shape))))]
        forms = ["sum(x, {})", "sum(x, {})", "mean(x, {})", "max(x, {})", "max(abs(x), {})", "var(x, {})"]
        forms += ["sqrt(sum(x * x, {}))", "logsumexp(x, {})", "sum(x * z, {})", "mean((x - z) ** 2, {})"]
        form = self.pick(forms + ["argmax(x, {})"] * (len(axes) == 1))
        if "z" in form:
            self.view("z", shape)
        return form.format(axes[0] if len(axes) == 1 else tuple(axes))

    def norm(self) -> str:
        form = self.pick(("rows", "rows", "rows", "softmax", "softmax", "images", "images", "loss", "backward"))
        if form == "images":
            return self.image_norm()
        shape = self.any_shape() if form == "softmax" else self.rows()
        self.view("x", shape)
        if form == "softmax":
            axis = self.pick((-1, -1, -1, 1, self.random.randrange(len(shape))))
            forms = ("softmax(x, {})", "log_softmax(x, {})", "x * rsqrt(sum(x * x, {}, keepdims=True) + 1e-12)")
            return self.pick(forms).format(axis)
        if form == "loss":
            self.tensor("t", shape[:-1], "i64")
            return "logsumexp(x, -1) - take_along_axis(x, t[..., None], -1)[..., 0]"
        self.tensor("w", shape[-1:])
        if form == "backward":
            self.tensor("dy", shape)
            return f"dx, dw = vjp({self.pick(('rms_norm(x, w, 1e-6)', 'layer_norm(x, w, None, 1e-5)'))}, (x, w), dy)"
        quantised = "h = rms_norm(x, w, 1e-6); s = f32(max(abs(h), -1, keepdims=True)) / 448; return e4m3(h / s), s"
        added = "r += x; y = rms_norm(r, w, 1e-6)"
        program = self.pick(("rms_norm(x, w, 1e-6)", "layer_norm(x, w, b, 1e-5)", quantised, added))
        if program == added:
            self.tensor("r", shape)
        elif "layer_norm" in program:
            self.tensor("b", shape[-1:])
        return program

    def image_norm(self) -> str:
        """Batch, instance and group norms, and a layer norm over the channels."""
        shape = self.images()
        self.view("x", shape, is_image=True)
        self.tensor("w", [shape[1], 1, 1])
        self.tensor("b", [shape[1], 1, 1])
        normed = "({0} - mean({0}, {1}, keepdims=True)) * rsqrt(var({0}, {1}, keepdims=True) + 1e-5)"
        if shape[1] % 32 == 0 and self.random.random() < 0.3:
            return f"g = x.reshape(len(x), 32, -1); y = silu(({normed.format('g', -1)}).reshape(x.shape) * w + b)"
        return normed.format("x", self.pick(((0, 2, 3), (0, 2, 3), (2, 3), 1))) + " * w + b"

    def transpose(self) -> str:
        form = self.pick(("matrix", "matrix", "sequences", "heads", "images", "last", "patches", "added"))
        if form in ("matrix", "added"):
            shape = self.matrix()
            self.view("x", shape)
            if form == "added":
                self.tensor("z", shape[::-1])
                return "x.T + z"
            return self.pick(("x.T", "x.T", "e4m3(x.T)", "q = e4m3(x); return q, q.T"))
        if form in ("sequences", "heads"):
            self.view("x", self.sequences() if form == "sequences" else self.heads())
            orders = ((0, 2, 1), (1, 0, 2)) if form == "sequences" else ((0, 2, 1, 3), (0, 2, 3, 1))
            return f"transpose(x, {self.pick(orders)})"
        n, c, h, w = self.images()
        self.view("x", [n, h, w, c] if form == "last" else [n, c, h, w])
        if form == "patches" and h % 2 == 0:
            p = 16 if c == 3 else 2
            return f"transpose(x.reshape(-1, {c}, {h // p}, {p}, {w // p}, {p}), (0, 2, 4, 1, 3, 5))"
        return f"transpose(x, {(0, 3, 1, 2) if form == 'last' else (0, 2, 3, 1)})"

    def gather(self) -> str:
        form, index = self.pick(("lookup", "lookup", "bag", "rows", "store", "beams")), self.pick(("i32", "i64"))
        width = self.pick(self.random.choices((WIDTHS, ODD, (16, 32)), (6, 2, 1))[0])
        count = self.count(width)
        if form == "beams":
            shape = self.heads()
            self.view("x", shape)
            self.tensor("i", shape[:1], index)
            return "x[i]"
        entries = self.pick(VOCABULARIES if width >= 256 else (1_000_000, 4_000_000, 10_000_000))
        if form in ("lookup", "bag"):  # with more lookups than entries, no kernel could read each entry just once
            count = min(count, entries)
        self.view("x", [count if form == "rows" else max(entries, 2 * count) if form == "store" else entries, width])
        if form == "bag":
            size = self.pick((2, 4, 8, 20, 50))
            self.tensor("i", [max(1, count // size), size], index)
            return self.pick(("sum(x[i], 1)", "mean(x[i], 1)"))
        self.tensor("i", [count], index)
        if form == "store":
            self.tensor("v", [count, width])
            return "x[i] = v"
        return self.pick(("x[i]", "x[i]", "x[i] * 8.0", "rms_norm(x[i], None, 1e-6)"))

    def pool(self) -> str:
        form = self.pick(("window", "window", "global", "overlapping", "tokens", "upsample"))
        if form == "tokens":
            shape = self.sequences()
            self.view("x", shape)
            self.tensor("m", [*shape[:2], 1], "bool")
            return "sum(x * m, 1) / sum(m, 1)"
        n, c, h, w = self.images()
        self.view("x", [n, c, h, w], is_image=True)
        combine = self.pick(("max", "mean"))
        if form == "global":
            return f"{combine}(x, (2, 3))"
        if form == "upsample":
            return f"broadcast_to(x[:, :, :, None, :, None], {(n, c, h, 2, w, 2)}).reshape({n}, {c}, {2 * h}, {2 * w})"
        if form == "overlapping":
            window = f"x[..., i:{h - 2}+i:2, j:{w - 2}+j:2]"
            rows = ", ".join(window.replace("i", str(i)).replace("j", str(j)) for i in range(3) for j in range(3))
            return f"{combine}(stack(({rows})), 0)"
        k = self.pick((2, 2, 3, 4))
        cropped = "x" if h % k == 0 else f"x[..., :{h // k * k}, :{w // k * k}]"
        return f"{combine}({cropped}.reshape(-1, {c}, {h // k}, {k}, {w // k}, {k}), (3, 5))"


# With how often each is drawn.
KINDS: dict[Callable[[Draw], str], int] = {
    Draw.pointwise: 4,
    Draw.reduction: 5,
    Draw.norm: 5,
    Draw.transpose: 2,
    Draw.gather: 2,
    Draw.pool: 2,
}


def draw(seed: int, number: int, attempt: int = 0) -> Drawn:
    """The kind depends only on the seed and the number, so another attempt keeps the mix of kinds."""
    (kind,) = Random(f"{seed} {number}").choices(list(KINDS), list(KINDS.values()))
    one = Draw(Random(f"{seed} {number} {attempt}"))
    program = kind(one)
    return Drawn(kind.__name__, program, tuple(one.arguments))
