"""Calls with NumPy's arrays."""

import enum
import pickle
import sys
import unittest

from common import BLEND, LONG, NEEDS_WORKSPACE, need

import frit

np = need("numpy")
ml_dtypes = need("ml_dtypes")
equal = np.testing.assert_array_equal


def on_sim(text, **options):
    return frit.compile(text, device="sim", **options)


def on_ref(text):
    return frit.compile(text, device="ref")


class Arrays(unittest.TestCase):
    def test_blend_with_any_strides(self):
        random = np.random.default_rng(1)
        a, b = random.normal(size=(2, 12, 12)).astype(ml_dtypes.bfloat16)
        m = random.random((12, 12)) < 0.5
        blend = on_sim(BLEND)
        for view in (lambda x: x, lambda x: x.T, lambda x: x[::-2, 1::3], lambda x: np.broadcast_to(x[0], (3, 12))):
            c = blend(A=view(a), B=view(b), m=view(m))
            self.assertIs(type(c), np.ndarray)
            equal(c, view(np.where(m, a, b)), strict=True)

    def test_every_type_comes_back_as_it_went(self):
        narrow = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
        types = [*"?bhilBHILefd", *(getattr(ml_dtypes, name) for name in narrow)]
        reverse = on_ref("y = x[::-1]; z = f32(x); return y, z")
        for type in types:
            x = np.array([1, 2, 4], np.float32).astype(type)
            y, z = reverse(x=x)
            equal(y, x[::-1], strict=True)
            equal(z, x.astype(np.float32), strict=True)

    def test_e2m1_is_packed_in_bytes(self):
        pack = on_sim("e2m1(x)")
        packed = pack(x=np.array([[0.5, 6, -1, 0]], np.float32))
        equal(packed, np.array([[0x71, 0x0A]], np.uint8), strict=True)
        equal(on_ref("f32(bitcast(x, e2m1))")(x=packed), [[0.5, 6, -1, 0]])
        with self.assertRaisesRegex(frit.Error, "even"):
            pack(x=np.zeros(3, np.float32))

    def test_empty_and_0d(self):
        double = on_sim("x * 2")
        self.assertEqual(double(x=np.zeros((0, 4), np.float32)).shape, (0, 4))
        equal(double(x=np.array(3, np.int16)), np.array(6, np.int16), strict=True)
        equal(on_ref("arange(n)")(n=3), [0, 1, 2])

    def test_scalars_of_every_kind_share_a_kernel(self):
        scale = on_sim("x * s")
        x = np.ones(4, np.float32)
        scale(x=x, s=1.5)
        before = frit.counters()
        for s in (2.5, np.float64(3), np.float16(0.25), ml_dtypes.bfloat16(2)):
            equal(scale(x=x, s=s), x * float(s))
        self.assertEqual(frit.counters(), before)
        self.assertEqual(frit.counters().launches, before.launches + 4)
        for s in (True, np.True_, -7, np.uint8(200), enum.IntEnum("Level", "low high").high):
            equal(scale(x=x, s=s), x * int(s))

    def test_shapes_follow_the_arguments(self):
        top = on_ref("topk(x, k)[0]")
        for rows, k in ((2, 1), (2, 3), (5, 1), (1, 3)):
            x = np.arange(rows * 4.0).reshape(rows, 4)
            equal(top(x=x, k=k), x[:, ::-1][:, :k])


class Outputs(unittest.TestCase):
    def test_several_are_a_named_tuple(self):
        result = on_ref("low = min(x); return low, max(x)")(x=np.array([3, 1, 2]))
        self.assertEqual(result._asdict(), {"low": 1, "out1": 3})
        self.assertEqual(pickle.loads(pickle.dumps(result)).low, 1)

    def test_the_callers_own_is_written_in_its_type_and_returned(self):
        whole = np.zeros((3, 2), ml_dtypes.float8_e4m3fn)
        column = whole[:, 1]
        result = on_sim("y = x * 2; z = -x; return z, y")(y=column, x=np.array([1, 8.5, 300], np.float32))
        self.assertIs(result.y, column)
        equal(whole.astype(np.float32), [[0, 2], [0, 16], [0, 448]])
        equal(result.z, [-1, -8.5, -300])

    def test_an_updated_input_is_returned_only_where_it_is_named(self):
        total, x = np.zeros(2), np.ones(2)
        y, same = on_ref("total += x; y = total * 2; return y, total")(total=total, x=x)
        self.assertIs(same, total)
        equal(y, [2, 2])
        equal(on_ref("total += x; return -total")(total=total, x=x), [-2, -2])
        self.assertIs(on_ref("total += x")(total=total, x=x), total)
        equal(on_ref("total = total + x")(total=total, x=x), [4, 4])
        equal(total, [3, 3])

    def test_workspace(self):
        x = np.arange(LONG, dtype=np.int32)
        on_sim(NEEDS_WORKSPACE)(x=x)
        equal(x, np.arange(LONG)[::-1])

    def test_no_reference_is_kept(self):
        x = np.ones(2, ml_dtypes.bfloat16)
        program = on_ref("x + 1")
        before = sys.getrefcount(x)
        result = program(x=x)
        self.assertRaises(frit.Error, program, x=x, unknown=1)
        self.assertEqual(sys.getrefcount(x), before)
        self.assertEqual(sys.getrefcount(result), before)


class Mistakes(unittest.TestCase):
    def test_a_fault_in_the_text_has_a_place(self):
        with self.assertRaises(frit.Error) as caught:
            frit.compile("y = x\nz = y $ 1")
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((error.kind, error.line, error.column), ("input", 2, 7))

    def test_each_is_named(self):
        x = np.ones(4, np.float32)
        frozen = np.frombuffer(bytes(16), np.float32)
        for arguments, words in (
            ({"x": x}, "'s'"),
            ({"x": x, "s": 1, "yy": x}, "no input or output 'yy'"),
            ({"x": x, "s": x[:3]}, "broadcast"),
            ({"x": x, "s": 2**63}, "'s' does not fit"),
            ({"x": x, "s": 1, "y": np.ones(5)}, "'y'"),
            ({"x": x, "s": 1, "y": frozen}, "'y'"),
            ({"x": x.astype(np.complex64), "s": 1}, "'x' cannot be used"),
            ({"x": x.astype(ml_dtypes.float8_e4m3), "s": 1}, "float8_e4m3"),
            ({"x": x.astype(ml_dtypes.float4_e2m1fn), "s": 1}, "two to a byte"),
        ):
            with self.subTest(words), self.assertRaisesRegex(frit.Error, words):
                on_ref("y = x * s")(**arguments)
        equal(frozen, 0)
        for value in ([1, 2], b"1", {}, 1j):
            self.assertRaisesRegex(TypeError, "'x' must be a number or an array", on_ref("-x"), x=value)
        self.assertRaisesRegex(TypeError, "by name", on_ref("-x"), x)
        self.assertRaisesRegex(frit.Error, 'device="sim"', frit.compile("-x"), x=x)
        self.assertRaisesRegex(frit.Error, "not a device", frit.compile, "-x", device="gpu")
        self.assertRaisesRegex(frit.Error, "absent.bundle", frit.compile, "-x", bundles=["absent.bundle"])
        self.assertRaisesRegex(TypeError, "list of paths", frit.compile, "-x", bundles="a.bundle")
