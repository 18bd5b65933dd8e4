"""Seeded programs whose text both frit and NumPy run."""

import math

import numpy as np

# Each keeps its result within a few units, and its argument within its domain.
UNARY = [
    "-{a}",
    "sin({a})",
    "cos({a})",
    "tanh({a})",
    "erf({a})",
    "sigmoid({a})",
    "silu({a})",
    "softplus({a})",
    "gelu({a})",
    "gelu({a}, 'tanh')",
    "exp(sin({a}))",
    "exp2(cos({a}))",
    "expm1(tanh({a}))",
    "log(2 + sin({a}))",
    "log2(1 + {a} * {a})",
    "log1p(square({a}))",
    "sqrt(1 + {a} ** 2)",
    "rsqrt(1 + {a} * {a})",
    "(2 + cos({a})) ** -1.5",
    "tanh({a}) ** 3",
]
BINARY = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * sin({b})",
    "{a} / (2 + cos({b}))",
    "fma({a}, cos({b}), {b})",
    "lerp({a}, {b}, sigmoid({a}))",
    "(1.5 + sin({a})) ** cos({b})",
    "where({m}, {a}, {b})",
    # The side that is not selected is NaN, and so is its derivative.
    "where({m}, sqrt(exp(sin({a})) * (2 * {m} - 1)), log((2 + sin({b})) * (1 - 2 * {m})))",
    "where({m}, tanh(sin({a} * where({m}, 1.0, nan)) * {b}), {b})",
]
ROWS = [
    "sum({a}, {axis}, keepdims={keep}) / 2",
    "mean({a}, {axis}, keepdims={keep})",
    "prod(1 + sin({a}) / 2, {axis}, keepdims={keep})",
    "var(sin({a}), {axis}, keepdims={keep})",
    "logsumexp({a}, {axis}, keepdims={keep})",
    "softmax({a}, {axis})",
    "log_softmax({a}, {axis})",
    "rms_norm({a}, cos({a}), 0.5)",
    "layer_norm({a}, None, {a}, 0.5)",
]
# These are smooth but for a few points, which random data does not meet.
KINKS = [
    "abs({a} - 0.123)",
    "relu({a} - 0.123)",
    "clip({a}, -0.321, 0.654)",
    "maximum({a}, {b} + 0.123)",
    "minimum({a}, {b} + 0.123)",
    "fmax({a}, {b} + 0.123)",
    "fmin({a}, {b} + 0.123)",
    "copysign({a} + 0.123, {b} - 0.123)",
    "({a} + 0.123) % (2 + sin({b}))",
    "{a} - floor({a} + 0.123)",
    "max({a}, {axis}, keepdims={keep})",
    "min({a}, {axis}, keepdims={keep})",
    "topk({a}, (1 + {a}.shape[{axis}]) // 2, {axis})[0]",
]


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _gelu(x, approximate="none"):
    if approximate == "none":
        return x * (1 + NUMPY["erf"](x / math.sqrt(2))) / 2
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def _stored(base, index, value):
    result = np.array(base)
    result[index] = value
    return result


NUMPY = {name: getattr(np, name) for name in np.__all__} | {
    "erf": np.vectorize(math.erf, otypes=[float]),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "gelu": _gelu,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: x**-0.5,
    "fma": lambda a, b, c: a * b + c,
    "lerp": lambda a, b, w: a + w * (b - a),
    "logsumexp": _logsumexp,
    "softmax": lambda x, axis: np.exp(x - _logsumexp(x, axis, True)),
    "log_softmax": lambda x, axis: x - _logsumexp(x, axis, True),
    "rms_norm": lambda x, w, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * w,
    "layer_norm": lambda x, _, b, eps: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) + b,
    "topk": lambda x, k, axis: (np.take(-np.sort(-x, axis), range(k), axis), None),
    "stored": _stored,
}
# What frit needs before the same text.
PRELUDE = "def stored(base, index, value):\n    base[index] = value\n    return base\n"


class RandomProgram:
    """`text` makes the scalar y of the float `variables` and of the `constants`."""

    def __init__(self, seed, with_kinks):
        self.random = np.random.default_rng(seed)
        self.variables, self.constants, self.values, self.lines = {}, {}, {}, []
        self.variable([self.pick([1, 2, 3, 4, 6, 20]) for _ in range(self.pick([1, 2, 2, 3]))])
        steps = [self.pointwise, self.pointwise, self.rows, self.view, self.join, self.gather, self.store, self.product]
        steps += [self.kink] * (3 if with_kinks else 0)
        length = self.random.integers(3, 10)
        while len(self.lines) < length:
            name = self.pick([*self.values][-2:] if self.random.random() < 0.8 else [*self.values])
            self.assign(self.pick(steps)(name if self.values[name].ndim else f"{name}[None]"))
        ends = [[*self.values][-1], self.pick([*self.values])]
        weighted = (f"sum({end} * {self.constant(self.random.normal(size=self.values[end].shape))})" for end in ends)
        self.text = "\n".join([*self.lines, f"y = {' + '.join(weighted)}", ""])
        self._code = compile(self.text, "program", "exec")

    def y(self, variables):
        names = self.constants | variables
        with np.errstate(invalid="ignore"):
            exec(self._code, NUMPY, names)
        return float(names["y"])

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def evaluate(self, text):
        with np.errstate(invalid="ignore"):
            return np.asarray(eval(text, NUMPY, self.constants | self.values))

    def assign(self, text):
        value = self.evaluate(text)
        if 0 < value.size <= 2000 and value.ndim <= 4:
            self.lines.append(f"t{len(self.lines)} = {text}")
            self.values[f"t{len(self.lines) - 1}"] = value

    def variable(self, shape):
        name = f"x{len(self.variables)}"
        self.variables[name] = self.values[name] = np.asarray(self.random.normal(size=shape))
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name

    def smaller(self, shape):
        """A shape that broadcasts to this one."""
        return [size if self.random.random() < 0.7 else 1 for size in shape[self.pick([0, 0, 1]) :]]

    def partner(self, shape):
        """An old value or a new variable, which broadcasts to the shape."""
        old = [name for name, value in self.values.items() if value.shape == shape[len(shape) - value.ndim :]]
        return self.pick(old) if old and self.random.random() < 0.6 else self.variable(self.smaller(shape))

    def fill(self, pattern, a):
        shape = self.evaluate(a).shape
        return pattern.format(
            a=a,
            b=self.partner(shape) if "{b}" in pattern else None,
            m=self.constant(self.random.random(self.smaller(shape)) < 0.5) if "{m}" in pattern else None,
            axis=self.random.integers(-len(shape), len(shape)),
            keep=self.pick([False, True]),
        )

    def pointwise(self, a):
        return self.fill(self.pick(self.pick([UNARY, BINARY])), a)

    def rows(self, a):
        return self.fill(self.pick(ROWS), a)

    def kink(self, a):
        return self.fill(self.pick(KINKS), a)

    def slices(self, shape):
        forms = [(None,), (None,), (1, None), (-1,), (None, None, -1), (None, None, 2), (-2, None, -3), (1, 5, 2)]
        return [f"slice{self.pick(forms)}" if self.random.random() < 0.8 else str(self.pick([0, -1])) for _ in shape]

    def view(self, a):
        shape = self.evaluate(a).shape
        order = tuple(map(int, self.random.permutation(len(shape))))
        sliced = f"{a}[{', '.join(self.slices(shape))}]"
        return self.pick(
            [
                sliced,
                f"sin({sliced}[None])",
                f"transpose({a}, {order})",
                f"{a}.reshape({shape[::-1]})",
                f"{a}.reshape(-1)",
                f"broadcast_to({a}, {(2, *shape)})",
            ]
        )

    def join(self, a):
        shape = self.evaluate(a).shape
        axis = self.random.integers(len(shape))
        part = f"{a}[{':, ' * axis}{{}}]".format
        patterns = [
            f"concatenate([{a}, sin({part('1:')}), {a}], {axis})",
            f"stack([{a}, cos({a})], {axis})",
            f"concatenate([sin({part('1:')}), {part(':1')}], {axis})",
        ]
        if shape[axis] % 2 == 0:
            half = shape[axis] // 2
            patterns += [f"sin({part('0::2')}) * {part('1::2')}", f"sin({part(f':{half}')}) * {part(f'{half}:')}"]
        return self.pick(patterns)

    def indices(self, size, shape):
        return self.constant(self.random.integers(-size, size, shape).astype(self.pick(["i2", "i4", "i8"])))

    def gather(self, a):
        shape = self.evaluate(a).shape
        axis, count = self.random.integers(len(shape)), self.pick([1, 3, 20])
        form = self.random.integers(4 if len(shape) > 1 else 2)
        if form == 0:
            indices = self.indices(shape[axis], (*shape[:axis], count, *shape[axis + 1 :]))
            return f"take_along_axis({a}, {indices}, {axis})"
        if form == 1:
            return f"{a}[{self.pick([':, ', '::-1, ']) * axis}{self.indices(shape[axis], self.pick([count, (2, 2)]))}]"
        if form == 2:
            return f"{a}[arange(len({a})), {self.indices(shape[1], shape[0])}]"
        return f"{a}[{self.indices(shape[0], (count, 1))}, ..., {self.indices(shape[-1], 2)}]"

    def store(self, a):
        shape = self.evaluate(a).shape
        index = self.slices(shape)
        if self.random.random() < 0.5:
            axis = self.random.integers(len(shape))
            distinct = self.random.permutation(shape[axis])[: self.pick([1, 2, 17])] - self.pick([0, shape[axis]])
            index[axis] = self.constant(distinct)
        subscript = f"({', '.join(index)},)"
        return f"stored({a}, {subscript}, sin({a}[{subscript}] + {self.variable(())}))"

    def product(self, a):
        depth = self.evaluate(a).shape[-1]
        other = self.pick([(depth,), (depth, 3), (1, depth, 2)])
        return f"tanh({a} @ {self.variable(other)} / {depth})"
