"""One program over lists of arrays."""

import tempfile
import unittest

from common import LONG, need, python

import frit

np = need("numpy")
equal = np.testing.assert_array_equal


@frit.jit(device="sim")
def step(p, g, rate, decay=0.5):
    p -= rate * g + (decay if p.ndim > 1 else 0)
    return sum(g * g)


def new_code():
    return frit.counters().compiles + frit.counters().disk_hits


class ForEach(unittest.TestCase):
    def test_updates_and_results_with_one_compile(self):
        shapes = [(5, 8), (8,), (), (LONG * 8,), (7, 8)]
        random = np.random.default_rng(0)
        gradients = [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]
        parameters = [np.ones(shape, np.float32) for shape in shapes]
        before = new_code()
        squares = step.for_each(parameters, gradients, rate=2.0)
        self.assertEqual(new_code() - before, 1)
        for p, g, total in zip(parameters, gradients, squares, strict=True):
            equal(p, 1 - 2 * g - (0.5 if g.ndim > 1 else 0))
            equal(total, np.sum(g * g))
        self.assertEqual(step.for_each([], [], 2.0), [])

    def test_like_items_share_a_launch(self):
        before = frit.counters().launches
        frit.compile("x + 1", device="sim").for_each(x=[np.ones(8, np.float32)] * 5)
        self.assertEqual(frit.counters().launches, before + 1)

    def test_a_bundle_serves_it_with_no_compiler(self):
        with tempfile.NamedTemporaryFile() as bundle:
            python(
                "-m", "frit", "aot", "x * 3", "--in", "x=f32[?]", "--arch", "sm_90", "--dense-only", "-o", bundle.name
            )
            triple = frit.compile("x * 3", device="sim", bundles=[bundle.name])
        before = new_code()
        results = triple.for_each(x=[np.ones(8, np.float32), np.ones(16, np.float32)])
        self.assertEqual([y.tolist() for y in results], [[3] * 8, [3] * 16])
        self.assertEqual(new_code(), before)

    def test_faults_are_named(self):
        x = np.ones(4, np.float32)
        with self.assertRaisesRegex(TypeError, "one length.*'p': 2, 'g': 1"):
            step.for_each([x, x], [x], 1.0)
        with self.assertRaisesRegex(TypeError, "one or more lists"):
            step.for_each(x, x, 1.0)
        with self.assertRaisesRegex(TypeError, "not list; for_each"):
            step([x], [x], 1.0)
        with self.assertRaisesRegex(frit.Error, r"(?s)cannot broadcast.*\(for item 1\)"):
            step.for_each([x, x.copy()], [x.copy(), x[:3]], 1.0)
