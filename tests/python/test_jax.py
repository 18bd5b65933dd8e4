"""JAX's arrays: on the CPU for the simulator, or on a GPU."""

import unittest

from common import BLEND, DEVICE, ON_GPU, need

import frit

jax = need("jax")
jnp = jax.numpy
if ON_GPU and jax.default_backend() != "gpu":
    raise unittest.SkipTest("needs JAX with CUDA")


def program(text):
    return frit.compile(text, device="cuda" if ON_GPU else DEVICE)


def array(values, dtype=None):
    return jnp.array(values, dtype, device=jax.devices("gpu" if ON_GPU else "cpu")[0])


class Jax(unittest.TestCase):
    def test_blend_in_narrow_types(self):
        for type in (jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2):
            c = program(BLEND)(A=array([1, 2, 3], type), B=array([4, 5, 6], type), m=array([True, False, True]))
            self.assertIsInstance(c, jax.Array)
            self.assertEqual((c.dtype, c.tolist()), (type, [1, 5, 3]))

    def test_outputs_are_arrays_of_their_own(self):
        total = program("sum(x)")
        first, second = total(x=array([1, 2])), total(x=array([3, 4]))
        self.assertEqual((first.item(), second.item(), jnp.zeros((), first.dtype).item()), (3, 7, 0))

    def test_its_arrays_are_neither_written_nor_traced(self):
        x = array([1.0, 2.0])
        self.assertRaisesRegex(frit.Error, "'x'", program("x += 1"), x=x)
        self.assertEqual(x.tolist(), [1, 2])
        self.assertRaisesRegex(frit.Error, "outside jax.jit", jax.jit(lambda x: program("-x")(x=x)), x)
