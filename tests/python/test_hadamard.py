"""The Hadamard transform, against its matrix."""

import json
import unittest

from common import need, python

import frit

np = need("numpy")


def transformed(x):
    """Exact for small integers."""
    if x.shape[-1] == 1:
        return x
    first, second = np.split(x, 2, -1)
    return np.concatenate(transformed(np.stack([first + second, first - second])), -1)


class Hadamard(unittest.TestCase):
    def test_each_way_of_splitting_the_row(self):
        for n, device in (
            (1, "ref"),
            (8, "sim"),
            (16, "ref"),
            (256, "ref"),
            (512, "ref"),
            (2048, "sim"),
            (8192, "ref"),
        ):
            with self.subTest(n=n):
                x = np.random.default_rng(n).integers(-9, 10, (3, n)).astype(np.float32)
                np.testing.assert_array_equal(frit.compile("hadamard(x, 1)", device=device)(x=x), transformed(x))

    def test_a_long_row_is_one_kernel(self):
        plan = json.loads(python("-m", "frit", "explain", "hadamard(x)", "--in", "x=bf16[?,2048]", "--json"))
        self.assertEqual((len(plan["kernels"]), plan["workspace_bytes"]), (1, 0))

    def test_other_lengths_are_refused(self):
        with self.assertRaisesRegex(frit.Error, "power of two.*n is 12"):
            frit.compile("hadamard(x)", device="ref")(x=np.ones(12))
