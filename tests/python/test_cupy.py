"""CuPy's arrays, which need a real GPU."""

import unittest

from common import BLEND, ON_GPU, need

import frit

if not ON_GPU:
    raise unittest.SkipTest("needs a GPU")
cupy = need("cupy")


class CuPy(unittest.TestCase):
    def test_blend_on_a_side_stream(self):
        with cupy.cuda.Stream(non_blocking=True):
            a = cupy.arange(1 << 20, dtype=cupy.float32)
            c = frit.compile(BLEND)(A=a, B=-a, m=a % 3 == 0)
            self.assertIsInstance(c, cupy.ndarray)
            cupy.testing.assert_array_equal(c, cupy.where(a % 3 == 0, a, -a))

    def test_any_strides(self):
        x = cupy.arange(60, dtype=cupy.float32).reshape(6, 10)
        for view in (x.T, x[::-1], x[::2, ::-3]):
            with self.subTest(strides=view.strides):
                cupy.testing.assert_array_equal(frit.compile("x * 2")(x=view), view * 2)
