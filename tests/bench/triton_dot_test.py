"""The simulator's matrix instructions, on kernels from a compiler that is known to be right on a GPU."""

import importlib.util
import itertools
import unittest
from ctypes import c_size_t, c_void_p

from bench.driver import Device, Loaded
from bench.suite import Tensor

M, N, K = 80, 96, 256  # the edge tiles are masked


@unittest.skipUnless(all(map(importlib.util.find_spec, ["triton", "ml_dtypes"])), "needs Triton and ml_dtypes")
class TritonDotTest(unittest.TestCase):
    def check(self, arch, types, transposed, instruction):
        import ml_dtypes
        import numpy as np
        from bench import triton_kernels, triton_peer

        known = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
        known |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
        random = np.random.default_rng(0)
        a, b = (random.normal(size=shape).astype(known[t]) for shape, t in zip([(M, K), (K, N)], types, strict=True))
        y = np.full((M, N), np.nan, np.float32)
        arrays = [*(x.T.copy() if flip else x for x, flip in zip((a, b), transposed, strict=True)), y]
        tensors = {name: Tensor(t, x.shape) for name, t, x in zip("aby", (*types, "f32"), arrays, strict=True)}
        constants = {"M": M, "N": N, "K": K, "A_TRANSPOSED": transposed[0], "B_TRANSPOSED": transposed[1]}
        constants |= {"ROWS": 64, "COLUMNS": 64, "DEPTH": 64, "WIDEN": None}
        compiled = triton_peer.compile_recipe(triton_peer.Recipe(triton_kernels.matmul, 4, 4, constants), tensors, arch)
        for expected in (instruction, "cp.async.wait_group", "ldmatrix"):
            self.assertIn(expected, compiled.ptx)

        device = Device(f"sim:{arch}")
        for x in arrays:
            mapping = c_void_p(x.ctypes.data), c_size_t(x.nbytes), int(x is y)
            device.call("fritSimMapHost", *mapping)
            self.addCleanup(device.call, "fritSimUnmapHost", *mapping)
        Loaded(device, compiled).launch([x.ctypes.data for x in arrays])
        np.testing.assert_allclose(y, a.astype(np.float64) @ b.astype(np.float64), rtol=0, atol=1e-4)

    def test_16_bit_operands_in_every_layout(self):
        for name, *transposed in itertools.product(["f16", "bf16"], [False, True], [False, True]):
            with self.subTest(type=name, transposed=transposed):
                self.check("sm_80", (name, name), transposed, f"m16n8k16.row.col.f32.{name}.{name}.f32")

    def test_fp8_operands_in_every_mix(self):
        for left, right, transposed in itertools.product(["e4m3", "e5m2"], ["e4m3", "e5m2"], [False, True]):
            with self.subTest(types=(left, right), transposed=transposed):
                self.check("sm_89", (left, right), (False, transposed), f"m16n8k32.row.col.f32.{left}.{right}.f32")
