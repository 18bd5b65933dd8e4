"""Random numbers, dropout and stochastic rounding, against Philox and rounding worked out in Python."""

import bisect
import math
import re
import subprocess
import unittest
from fractions import Fraction
from pathlib import Path

from common import need

import frit

np = need("numpy")
ml_dtypes = need("ml_dtypes")

SEED, OFFSET = 0x1234_5678_9ABC, 2**32 - 3  # the counter carries into its second word
FORMATS = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}


def philox(count, seed, offset=0):
    words = []
    for block in range(offset, offset + (count + 3) // 4):
        a, b, c, d = block % 2**32, (block >> 32) % 2**32, 0, 0
        low, high = seed % 2**32, (seed >> 32) % 2**32
        for _ in range(10):
            p, q = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = q >> 32 ^ b ^ low, q % 2**32, p >> 32 ^ d ^ high, p % 2**32
            low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
        words += a, b, c, d
    return np.array(words[:count], np.uint32)


def run(text, device="ref", **arguments):
    return frit.compile(text, device=device)(**arguments)


class RandomNumbers(unittest.TestCase):
    def test_the_published_answer(self):
        known = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's, for a key and a counter of 0
        self.assertEqual(philox(4, 0).tolist(), known)
        self.assertEqual(run("random_bits(4, seed)", "sim", seed=0).tolist(), known)

    def test_an_element_depends_only_on_its_place_in_row_major_order(self):
        for device, shape, seed in (("sim", (7, 143), SEED), ("sim", (3, 64), -5), ("ref", (), 1), ("ref", (2, 0), 1)):
            with self.subTest(shape=shape):
                bits = run("random_bits(x.shape, s, o)", device, x=np.zeros(shape), s=seed, o=OFFSET)
                np.testing.assert_array_equal(bits, philox(math.prod(shape), seed, OFFSET).reshape(shape))

    def test_dropout_with_its_state_on_the_device(self):
        x = np.random.default_rng(0).normal(size=(5, 256)).astype(np.float32)
        state = np.array([SEED, OFFSET])
        kept = (philox(x.size, SEED, OFFSET).reshape(x.shape) >> 8) * 2.0**-24 >= 0.25
        text = "y = dropout(x, 0.25, state[0], state[1:]); return y, grad(sum(y), x)"
        y, slope = run(text, "sim", x=x, state=state)
        np.testing.assert_array_equal(y, np.where(kept, x / np.float32(0.75), 0))
        np.testing.assert_array_equal(slope, np.where(kept, 1 / np.float32(0.75), 0))
        self.assertFalse(run("dropout(x, 1, 0)", x=x).any())

    def test_distributions(self):
        count = 20_000
        laws = {
            "uniform": lambda v: v,
            "normal": lambda v: (1 + math.erf(v / math.sqrt(2))) / 2,
            "gumbel": lambda v: math.exp(-math.exp(-v)),
        }
        for name, below in laws.items():
            with self.subTest(name):
                values = run(f"{name}({count}, seed)", "sim", seed=7)
                shares = np.array([below(v) for v in sorted(values.tolist())])
                # Kolmogorov and Smirnov's bound at a level of 0.001, and four deviations of a correlation.
                self.assertLess(np.abs(shares - np.arange(count) / count).max(), 1.95 / math.sqrt(count))
                self.assertLess(abs(np.corrcoef(values[1:], values[:-1])[0, 1]), 4 / math.sqrt(count))

    def test_a_block_is_worked_out_once_for_its_four_words(self):
        command = [Path(frit.__file__).parent / "frit", "emit", "x * uniform(x.shape, seed)", "--as", "ptx"]
        ptx = subprocess.check_output([*command, "--in", "x=f32[?,4096]", "seed=1"], text=True)
        factors = "|".join(str(factor - wrap) for factor in (0xD2511F53, 0xCD9E8D57) for wrap in (0, 2**32))
        products = len(re.findall(rf"mul\..*({factors});", ptx))
        blocks = len(re.findall(r"st\.global\S*\.v4\.", ptx))
        self.assertTrue(0 < products <= 20 * blocks, (products, blocks))

    def test_faults_are_named(self):
        x = np.zeros(4, np.float32)
        for text, message in (
            ("uniform(x.shape, 0.5)", "must be an integer"),
            ("uniform(x.shape, i32(x))", "must have one element"),
            ("dropout(x, 1.5, 0)", "from 0 to 1"),
            ("F.dropout(x, 0.5, True)", "no hidden random state"),
            ("i8(x, noise=u32(x))", "only a cast to a float type"),
            ("bf16(x, noise=x)", "noise must be a tensor of u32"),
            ("e8m0(x, round='down', noise=u32(x))", "either round= or noise="),
        ):
            with self.subTest(text), self.assertRaisesRegex(frit.Error, message):
                run(text, x=x)


class StochasticRounding(unittest.TestCase):
    def test_the_least_noise_that_rounds_away_from_zero(self):
        rng = np.random.default_rng(1)
        for name, kind in FORMATS.items():
            size = np.dtype(kind).itemsize
            with np.errstate(invalid="ignore"):
                every = np.arange(16 if name == "e2m1" else 256**size, dtype=f"u{size}").view(kind).astype(np.float64)
            grid = np.unique(np.abs(every[np.isfinite(every)]))
            for source in (np.float32, np.float64):
                cells = np.concatenate([np.arange(6), [len(grid) - 2], rng.integers(0, len(grid) - 1, 121)])
                shares = np.concatenate([rng.random(112) ** 4, np.zeros(16)])
                x = (grid[cells] + shares * (grid[cells + 1] - grid[cells])).astype(source)
                noise, expected = [], []
                for value in x.tolist():
                    cell = min(bisect.bisect_right(grid, value), len(grid) - 1)
                    low, high = Fraction(grid[cell - 1]), Fraction(grid[cell])
                    least = math.ceil((1 - (Fraction(value) - low) / (high - low)) * 2**32)
                    noise.append([min(max(bits, 0), 2**32 - 1) for bits in (0, least - 1, least, 2**32)])
                    expected.append([float(high if bits >= least else low) for bits in noise[-1]])
                signs = rng.choice([1] if name == "e8m0" else [-1, 1], (len(x), 1)).astype(source)
                with self.subTest(name, source=source):
                    device = "sim" if source == np.float32 and name in ("bf16", "e4m3") else "ref"
                    text = f"f64({name}(x, noise=noise))"
                    y = run(text, device, x=x[:, None] * signs, noise=np.array(noise, np.uint32))
                    np.testing.assert_array_equal(y, expected * signs)

    def test_the_ends_of_the_range(self):
        inf, nan, most = np.inf, np.nan, np.array(2**32 - 1, np.uint32)
        full_nan = np.array(2**31 - 1, np.uint32).view(np.float32)
        for cast, x, noise, expected in (
            ("bf16(x, noise=r)", [inf, -inf, full_nan, -0.0, 3.39e38], most, [inf, -inf, nan, -0.0, inf]),
            ("f16(x, noise=r)", [inf, nan, -0.0, 65505, 1e38], most, [inf, nan, -0.0, inf, inf]),
            ("f16(x, noise=r)", [65535, 65536], ~most, [65504, inf]),
            ("f16(x, noise=r, saturate=True)", [65505], most, [65504]),
            ("e4m3(x, noise=r)", [449, -inf], most, [448, -448]),
            ("e4m3(x, noise=r, underflow='clamp')", [-1e-9, 0], ~most, [-(2**-9), 0]),
            ("e4m3(x, noise=r, underflow='flush')", [2**-8, 0.0155], most, [0, 2**-6]),
            ("f32(f64(x) + 2.0**-40, noise=r)", [1], most, [1 + 2**-23]),
            ("f32(x, noise=r)", [0.1], most, [0.1]),
            ("bf16(i32(x), noise=r)", [257], most, [258]),
            ("grad(sum(f32(e4m3(x, noise=r)) * 3), x)", [0.3], most, [3]),
        ):
            with self.subTest(cast):
                y = run(f"f32({cast})", x=np.array(x, np.float32), r=np.array(noise))
                self.assertEqual(repr(y.tolist()), repr(np.array(expected, np.float32).tolist()))
