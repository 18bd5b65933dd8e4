"""JAX's arrays: on the CPU for the simulator, or on a GPU."""

import unittest

from common import BLEND, DEVICE, ON_GPU, need

import frit

jax = need("jax")
need("frit.jax")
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


class InsideJit(unittest.TestCase):
    def test_between_operations_of_xla(self):
        for type in (jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn):
            blend = frit.jax.custom_call(program(BLEND))
            step = jax.jit(lambda a, m, blend=blend: -blend(A=a, B=-a, m=m > 0))
            self.assertEqual(step(array([1, 2, 3], type), array([1, 0, 1])).tolist(), [-1, 2, -3])
            self.assertEqual(step(array([4, 5, 6], type), array([0, 0, 1])).tolist(), [4, 5, -6])

    def test_several_outputs_and_constants(self):
        best = frit.jax.custom_call(program("values, places = topk(x * scale, k)"))
        result = jax.jit(lambda x, scale: best(x=x, scale=scale, k=2))(array([1.0, 5, 3]), 2.0)
        self.assertEqual((result.values.tolist(), result.places.tolist()), ([10, 6], [1, 2]))

    def test_xla_allocates_the_workspace(self):
        x = array(range(9000)) * 7919 % 1009  # too long for one block to sort
        ordered = jax.jit(lambda x: frit.jax.custom_call(program("sort(x)"))(x=x))
        self.assertEqual(ordered(x).tolist(), sorted(x.tolist()))
        self.assertIn("u8[", str(jax.make_jaxpr(ordered)(x)))

    def test_a_function_under_vmap_and_outside_any_trace(self):
        @frit.jax.custom_call
        @frit.jit(device="cuda" if ON_GPU else DEVICE)
        def centre(x, by=1):
            return (x - x.mean()) * by

        self.assertEqual(jax.vmap(centre)(array([[1.0, 3], [2, 8]])).tolist(), [[-1, 1], [-3, 3]])
        self.assertEqual(centre(array([1.0, 3]), 2).tolist(), [-2, 2])

    def test_bad_input(self):
        update = frit.jax.custom_call(program("x += 1"))
        self.assertRaisesRegex(frit.Error, "'x'", jax.jit(lambda x: update(x=x)), array([1.0]))
        self.assertRaisesRegex(TypeError, "not str", frit.jax.custom_call, "x + 1")
