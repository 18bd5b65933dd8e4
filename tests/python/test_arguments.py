"""Compile-time arguments, warnings, and copies of programs."""

import copy
import pickle
import unittest
import warnings

from common import need

import frit

np = need("numpy")
equal = np.testing.assert_array_equal

AXES = (0, -1)
NARROW = np.float16
X = np.arange(8, dtype=np.float32).reshape(2, 2, 2)


@frit.jit(device="ref")
def total(x, bias=None, *, how="sum"):
    y = NARROW(np.sum(x, AXES) if how == "sum" else np.max(x, AXES))
    return y if bias is None else y + bias


@frit.jit(device="ref")
def doubled_total(x):
    return 2 * total(x)


class Arguments(unittest.TestCase):
    def test_none_types_strings_and_tuples(self):
        program = frit.compile("t(x.sum(axes) if b is None else x.sum(axes) + b)", device="ref")
        for t in (np.float16, np.dtype("int8"), float, bool, np.bool_):
            for axes in ((0,), (np.int64(1), 2), None):
                for b in (None, 1.0):
                    result = program(x=X, t=t, axes=axes, b=b)
                    equal(result, (X.sum(axes) + (b or 0)).astype(t))
                    self.assertEqual(result.dtype, t)

    def test_defaults_and_constants_around_a_function(self):
        self.assertEqual(total(X).dtype, np.float16)
        equal(total(X), X.sum(AXES))
        equal(total(X, np.float32([1, 2]), how="max"), X.max(AXES) + np.arange(1, 3))
        equal(doubled_total(X), 2 * X.sum(AXES))

    def test_none_for_an_output_allocates_it(self):
        equal(frit.compile("y = x + 1", device="ref")(x=X, y=None), X + 1)

    def test_what_cannot_be_an_argument(self):
        program = frit.compile("x.sum(a)", device="ref")
        self.assertRaisesRegex(TypeError, "tuple 'a' may hold .* not ndarray", program, x=X, a=(X,))
        self.assertRaisesRegex(TypeError, "not list", program, x=X, a=[0])
        self.assertRaisesRegex(frit.Error, "complex64, which frit does not have", program, x=X, a=np.complex64)
        self.assertRaisesRegex(frit.Error, "cannot hold quotes", program, x=X, a="', '")


class Warnings(unittest.TestCase):
    def caught(self, action):
        with warnings.catch_warnings(record=True) as found:
            warnings.simplefilter("always")
            action()
        for warning in found:
            self.assertEqual((warning.category, warning.filename), (frit.ProgramWarning, __file__))
        return [str(warning.message) for warning in found]

    def test_a_lost_update_is_reported_once_at_the_call(self):
        @frit.jit(device="ref")
        def lost(x):
            q = x[0]
            q *= 2
            return x + 0

        (message,) = self.caught(lambda: [lost(x) for x in (X, X, X[0])])
        self.assertIn("update of 'q' is lost", message)

    def test_an_argument_that_is_compiled_in_often(self):
        top = frit.compile("topk(x, k)[0].reshape(shape)", device="ref")
        x = np.arange(40, dtype=np.float32)
        messages = self.caught(lambda: [top(x=x, k=k, shape=(k, 1)) for k in range(1, 40)])
        self.assertCountEqual([message.split("'")[1] for message in messages], ["k", "shape"])


class Copies(unittest.TestCase):
    def test_programs_and_functions_can_be_pickled_and_copied(self):
        holder = {"text": frit.compile("x * s", device="ref", fast=True), "total": total, "doubled": doubled_total}
        for twin in (pickle.loads(pickle.dumps(holder)), copy.deepcopy(holder)):
            equal(twin["text"](x=X, s=3), X * 3)
            equal(twin["total"](X, how="max"), X.max(AXES))
            equal(twin["doubled"](X), 2 * X.sum(AXES))
            self.assertEqual(twin["total"].__name__, "total")
            self.assertRaisesRegex(TypeError, "needs a value for x", twin["total"])
