"""The library's trigonometric and hyperbolic functions over the whole range, against NumPy's in long double."""

import unittest

from common import need

import frit

np = need("numpy")

NAMES = ("tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh", "log10")
ULPS = 8


def samples(kind):
    random, limits = np.random.default_rng(0), np.finfo(kind)
    near_one = 1 + np.outer([-1, 1], 2.0 ** -random.uniform(1, limits.nmant, 100)).ravel()
    wide = 2.0 ** random.uniform(limits.minexp, limits.maxexp - 1, 300)
    ends = [0, 1, np.inf, np.nan, limits.max, np.log(limits.max) + 0.5]
    values = np.concatenate([near_one, wide, random.uniform(0, 1, 200), random.uniform(1, 80, 200), ends]).astype(kind)
    return np.concatenate([values, -values])


class Elementary(unittest.TestCase):
    def assert_close(self, name, found, exact, slack=0):
        expected = exact.astype(found.dtype)
        is_same = (found == expected) & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(exact)
        is_near = (np.abs(found - exact) <= (ULPS + slack) * np.spacing(np.abs(expected))) & (expected != 0)
        wrong = ~(is_same | is_near)
        self.assertFalse(wrong.any(), f"{name} gives {found[wrong][:4]}, not {expected[wrong][:4]}")

    @np.errstate(all="ignore")
    def test_accuracy_signed_zeros_and_infinities(self):
        program = ", ".join(f"{name}(x)" for name in NAMES) + ", arctan2(x, y)"
        for kind, device in (np.float32, "sim"), (np.float64, "ref"):
            ends = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], kind)
            x = np.concatenate([samples(kind), ends.repeat(len(ends))])
            y = np.concatenate([np.random.default_rng(1).permutation(samples(kind)), np.tile(ends, len(ends))])
            *results, angle = frit.compile(program, device=device)(x=x, y=y)
            self.assert_close("arctan2", angle, np.arctan2(x.astype(np.longdouble), y))
            for name, found in zip(NAMES, results, strict=True):
                slack = 2 * np.abs(x) if name in ("sinh", "cosh") and kind == np.float32 else 0  # that of exp
                self.assert_close(name, found, getattr(np, name)(x.astype(np.longdouble)), slack)
