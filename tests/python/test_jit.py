"""Functions written in the language."""
# ruff: noqa: F821

import inspect
import unittest

from common import need

import frit

np = need("numpy")
equal = np.testing.assert_array_equal
on_ref = frit.jit(device="ref")

LIMIT = 2.5
FLOOR = float("-inf")


@frit.jit
def capped(x: "np.ndarray | None", low=FLOOR):
    """Between two bounds."""
    return clip(x, low, LIMIT)


def doubled(x):
    return maximum(x, 0) * 2


def maximum(a, b):
    raise AssertionError("a plain def does not hide a function of the language")


class Jit(unittest.TestCase):
    def test_positions_keywords_defaults_and_outputs(self):
        @frit.jit(device="sim")
        def normalise(x, weight, unused=None, *, eps=0.25):
            """Scales each row by
            its root mean square."""
            scale = rsqrt(mean(x * x, -1, keepdims=True) + eps)  # one for each row
            y = x * scale * weight
            return y, scale

        x = np.arange(6, dtype=np.float32).reshape(2, 3)
        y = np.empty_like(x)
        np.testing.assert_allclose(normalise(x, 2).y, 2 * x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25), 1e-6)
        self.assertIs(normalise(x, eps=1.0, weight=3, y=y).y, y)
        np.testing.assert_allclose(y, 3 * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1), 1e-6)
        self.assertEqual(normalise.__name__, "normalise")
        self.assertEqual(str(inspect.signature(normalise)), "(x, weight, unused=None, *, eps=0.25)")
        self.assertRaisesRegex(TypeError, "needs a value for weight", normalise, x)
        self.assertRaisesRegex(TypeError, "two values for x", normalise, x, 1, x=x)
        self.assertRaisesRegex(TypeError, "takes 3 positional", normalise, x, 1, 2, 3)

    def test_each_function_sees_its_own_surroundings(self):
        LIMIT = 100

        @on_ref
        def shifted(x):
            return capped(x) + LIMIT

        @on_ref
        def shadowing(FLOOR):
            return shifted(FLOOR)

        equal(shifted(np.array([-9.0, 1, 9])), [91, 101, 102.5])
        equal(shadowing(np.array([-9.0, 9])), [91, 102.5])

    def test_on_one_line(self):
        def negated(x): return -x + LIMIT  # fmt: skip

        equal(on_ref(negated)(np.ones(2)), [1.5, 1.5])

    def test_an_error_has_the_files_line_and_column(self):
        line = inspect.currentframe().f_lineno

        @on_ref
        def misspelt(x):
            return LIMIT * sigmoyd(x)

        with self.assertRaisesRegex(frit.Error, "sigmoid") as caught:
            misspelt(np.ones(2))
        self.assertEqual((caught.exception.line, caught.exception.column), (line + 4, 28))

    def test_a_method_reads_its_objects_attributes_at_each_call(self):
        class Scale:
            def __init__(self, by):
                self.by = by

            def forward(self, x):
                return x * self.by

        class Negate:
            def forward(self, x):
                return -x

        class Layer:
            def shifted(self, x):
                return x + self.bias.sum()

            @on_ref
            def apply(self, x, **ignored):
                if self.mode != "plain":
                    raise ValueError(f"the mode must be plain, not {self.mode} or {self.other}")
                self.total[...] += x
                return self.inner(self.shifted(doubled(x)))

        layer, x = Layer(), np.array([1.0, 2])
        layer.mode, layer.bias, layer.total, layer.inner = "plain", np.array([3.0, 4]), np.zeros(2), Scale(10)
        equal(layer.apply(x, cache=object()), [90, 110])
        layer.inner.by = np.array([1.0, 0])
        equal(layer.apply(x), [9, 0])
        layer.inner = Negate()
        equal(layer.apply(x), [-9, -11])
        equal(layer.total, [3, 6])
        layer.mode = "other"
        self.assertRaisesRegex(frit.Error, "the mode must be plain", layer.apply, x)
        layer.mode, layer.inner = "plain", print
        self.assertRaisesRegex(frit.Error, "self.inner cannot be inlined", layer.apply, x)
        del layer.bias
        layer.inner = Negate()
        self.assertRaisesRegex(frit.Error, "missing input 'self_bias'", layer.apply, x)

    def test_what_has_no_usable_source_is_refused(self):
        def variadic(*xs):
            return xs

        made = {}
        exec("def f(x): return x", made)
        self.assertRaisesRegex(TypeError, "made by def", frit.jit, lambda x: x)
        self.assertRaisesRegex(TypeError, "frit.compile", frit.jit, "x + 1")
        self.assertRaisesRegex(frit.Error, "plain def", frit.jit, variadic)
        self.assertRaisesRegex(frit.Error, "source of f", frit.jit, made["f"])
