"""The simulator's Hopper features, on kernels from a compiler that is known to be right on a GPU."""

import ctypes
import importlib.util
import itertools
import struct
import unittest
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

from bench.driver import MAX_DYNAMIC_SHARED_BYTES, Device
from bench.products import with_proxy_fences

AVAILABLE = all(map(importlib.util.find_spec, ["triton", "ml_dtypes"]))
if AVAILABLE:
    import ml_dtypes
    import numpy as np
    import triton
    import triton_hopper_kernels as kernels
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.experimental.gluon import language as gl
    from triton.experimental.gluon._runtime import GluonASTSource

    TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32, "i8": np.int8, "i32": np.int32}
    TYPES |= {"fp8e4nv": ml_dtypes.float8_e4m3fn, "fp8e5": ml_dtypes.float8_e5m2}

RECENT = AVAILABLE and tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 9)
needs_recent_triton = unittest.skipUnless(RECENT, "needs Triton 3.9")
HOST_TYPES = {8: 10, 9: 8, 10: 9}  # where the driver numbers a tensor map's types otherwise than PTX does
CLUSTER_DIMENSION, DEPENDENT_LAUNCH = 4, 6  # launch attributes


def type_name(array):
    return next(name for name, dtype in TYPES.items() if array.dtype == dtype)


@unittest.skipUnless(AVAILABLE, "needs Triton and ml_dtypes")
class TritonHopperTest(unittest.TestCase):
    def setUp(self):
        self.device, self.random = Device("sim"), np.random.default_rng(0)

    def array(self, name, *shape):
        """Small whole numbers, so that every type holds them and every sum is exact."""
        values = self.random.integers(-4, 5, shape).astype(TYPES[name])
        mapping = c_void_p(values.ctypes.data), c_size_t(values.nbytes), 1
        self.device.call("fritSimMapHost", *mapping)
        self.addCleanup(lambda: (self.device.call("fritSimUnmapHost", *mapping), values))
        return values

    def compile(self, kernel, arrays, constants, boxes=None, arch=90, **options):
        """With `boxes`, the arrays are passed as tensor maps."""
        types = [f"*{type_name(x)}" for x in arrays]
        if boxes:
            types = [f"tensordesc<{t[1:]}{list(box)}>" for t, box in zip(types, boxes, strict=True)]
        signature = dict(zip(kernel.arg_names, types, strict=False)) | dict.fromkeys(constants, "constexpr")
        hints = {} if boxes else {(i,): [["tt.divisibility", 16]] for i in range(len(arrays))}
        source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, signature, constants, hints)
        return triton.compile(source, GPUTarget("cuda", arch, 32), options)

    def tensor_map(self, array, layout):
        """As Triton's launcher encodes it."""
        room = ctypes.create_string_buffer(128 + 64)
        start = -ctypes.addressof(room) % 64
        rank, code = array.ndim, HOST_TYPES.get(layout["elem_type"], layout["elem_type"])
        sizes, strides = (c_uint64 * 5)(*array.shape[::-1]), (c_uint64 * 5)(*array.strides[-2::-1])
        box, steps = (c_uint32 * 5)(*layout["block_size"][::-1]), (c_uint32 * 5)(*[1] * 5)
        shape = code, rank, c_void_p(array.ctypes.data), sizes, strides, box, steps
        self.device.call("cuTensorMapEncodeTiled", byref(room, start), *shape, 0, layout["swizzle"], 0, 0)
        return room.raw[start : start + 128]

    def launch(self, compiled, arrays, grid=(1, 1), dependent=False, as_compiled=False):
        device, metadata, ptx = self.device, compiled.metadata, compiled.asm["ptx"]
        if metadata.target.arch >= 90 and not RECENT and not as_compiled:
            ptx = with_proxy_fences(ptx)
        module = device.create("cuModuleLoadData", ptx.encode())
        self.addCleanup(device.call, "cuModuleUnload", module)
        function = device.create("cuModuleGetFunction", module, compiled.name.encode())
        device.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, metadata.shared)
        values = []
        for x, layout in itertools.zip_longest(arrays, metadata.tensordesc_meta or []):
            numbers = [*x.shape, *(stride // x.itemsize for stride in x.strides)] if layout else [x.ctypes.data]
            values += [self.tensor_map(x, layout)] if layout else []
            values += [struct.pack("<Q", number) for number in numbers]
        values += [bytes(8)] * 2  # scratch memory, which none of these kernels uses
        attributes = ctypes.create_string_buffer(
            struct.pack("<i4x3I52x", CLUSTER_DIMENSION, metadata.num_ctas, 1, 1)
            + struct.pack("<i4xi60x", DEPENDENT_LAUNCH, dependent)
        )
        shape = grid[0] * metadata.num_ctas, grid[1], 1, 32 * metadata.num_warps, 1, 1, metadata.shared
        config = struct.pack("<7I4xQQI4x", *shape, device.stream.value, ctypes.addressof(attributes), 2)
        device.call("cuLaunchKernelEx", config, function, (ctypes.c_char_p * len(values))(*values), None)

    def assert_product(self, y, a, b):
        np.testing.assert_array_equal(y.astype(np.float64), a.astype(np.float64) @ b.astype(np.float64))

    def check_maps(self, types, flips, tile=(64, 64, 64), negate=False, **options):
        """The edges of the tensors cut through tiles. Returns the PTX."""
        rows, columns, depth = tile
        m, n, k = rows + 16, columns + min(columns, 16), 4 * depth - 16
        shapes = [[(m, k), (k, m)][flips[0]], [(k, n), (n, k)][flips[1]], (m, n)]
        boxes = [[(rows, depth), (depth, rows)][flips[0]], [(depth, columns), (columns, depth)][flips[1]], tile[:2]]
        a, b, y = arrays = [self.array(name, *shape) for name, shape in zip(types, shapes, strict=True)]
        constants = {"K": k, "A_TRANSPOSED": flips[0], "B_TRANSPOSED": flips[1], "NEGATE": negate}
        compiled = self.compile(kernels.by_tensor_maps, arrays, constants, boxes, **options)
        self.assertRegex(compiled.asm["ptx"], r"(?s)cp\.async\.bulk\.tensor.*wgmma\.mma_async")
        self.launch(compiled, arrays, (2, 2))
        a, b = (x.T if flip else x for x, flip in zip((a, b), flips, strict=True))
        self.assert_product(y, a.astype(np.float64) * (-1 if negate else 1), b)
        return compiled.asm["ptx"]

    def test_16_bit_operands_in_every_order_and_swizzle(self):
        orders = list(itertools.product([False, True], repeat=2))
        for name, width, flips in itertools.product(["fp16", "bf16"], [16, 32, 64], orders):
            with self.subTest(type=name, swizzle=2 * width, transposed=flips):
                ptx = self.check_maps((name, name, "fp32"), flips, (64, width, width))
                self.assertIn(f"1, 1, {flips[0]:d}, {not flips[1]:d};", ptx)

    def test_other_types_in_every_swizzle(self):
        mixes = [(*pair, "fp32") for pair in itertools.product(["fp8e4nv", "fp8e5"], repeat=2)]
        cases = list(itertools.product([*mixes, ("i8", "i8", "i32")], [32, 64, 128]))
        for types, swizzle in [*cases, (("fp32",) * 3, 64), (("fp32",) * 3, 128)]:
            with self.subTest(types=types, swizzle=swizzle):
                self.check_maps(types, (False, True), (64, 32, swizzle // np.dtype(TYPES[types[0]]).itemsize))

    @needs_recent_triton
    def test_an_operand_with_no_swizzle(self):
        self.assertIn("m64n8k16", self.check_maps(("fp16", "fp16", "fp32"), (False, False), (64, 8, 32)))

    def test_operands_that_are_transposed_on_the_way(self):
        for types in [("fp8e4nv", "fp8e4nv", "fp32"), ("i8", "i8", "i32"), ("fp32",) * 3]:
            with self.subTest(types=types):
                self.check_maps(types, (True, False), (64, 32, 32))

    def test_a_in_registers(self):
        for name, result in [("bf16", "fp32"), ("fp8e4nv", "fp32"), ("i8", "i32"), ("fp32", "fp32")]:
            with self.subTest(type=name):
                ptx = self.check_maps((name, name, result), (False, True), (64, 32, 64), negate=True)
                self.assertRegex(ptx, r"wgmma\.mma_async\S+ \{[^}]*\}, \{")

    def test_wide_tiles_and_f16_sums(self):
        self.assertIn(
            "m64n256k16", self.check_maps(("bf16", "bf16", "fp32"), (False, False), (128, 256, 32), num_warps=8)
        )
        self.assertIn("k16.f16.f16.f16", self.check_maps(("fp16",) * 3, (False, False), (64, 64, 16)))

    def test_attention(self):
        """Past 64 columns, V's leading byte offset is 128 for each key of a tile."""
        length, scale = 200, 1 / 32
        for name, rows, keys, width in [("bf16", 64, 64, 64), ("fp16", 128, 128, 128), ("bf16", 128, 32, 256)]:
            with self.subTest(type=name, tile=(rows, keys, width)):
                arrays = [self.array(each, length, width) for each in (name, name, name, "fp32")]
                boxes = [(each, width) for each in (rows, keys, keys, rows)]
                constants = {"LENGTH": length, "SCALE": scale}
                compiled = self.compile(kernels.attention, arrays, constants, boxes, num_warps=rows // 16)
                ptx = compiled.asm["ptx"]
                self.assertRegex(ptx, rf"m64n{width}k16\S+ \{{[^}}]*\}}, \{{[^;]*, 1, 1, 1;")
                in_flight_at_back_edge = r"(?s)wgmma\.commit_group((?!wgmma\.wait_group).)*bra\s+\$L__BB"
                self.assertRegex(ptx, in_flight_at_back_edge)
                self.launch(compiled, arrays, (-(-length // rows), 1))
                q, k, v, y = (each.astype(np.float64) for each in arrays)
                weights = np.tril(np.exp(q @ k.T * scale))
                # Each weight is rounded once, and |v| is at most 4.
                bound = 2 * float(ml_dtypes.finfo(TYPES[name]).eps)
                np.testing.assert_allclose(y, weights @ v / weights.sum(1, keepdims=True), rtol=0, atol=bound)

    def test_layouts_stored_by_hand(self):
        cases = [("bf16", 16, (False, False)), ("bf16", 16, (True, True)), ("fp32", 32, (False, True))]
        for swizzle, (name, bits, flips) in itertools.product([32, 64, 128], cases):
            with self.subTest(swizzle=swizzle, type=name, transposed=flips):
                arrays = a, b, y = [self.array(each, 64, 64) for each in (name, name, "fp32")]
                left, right = (gl.NVMMASharedLayout(swizzle, bits, rank=2, transposed=flip) for flip in flips)
                self.launch(self.compile(kernels.by_layouts, arrays, {"A_LAYOUT": left, "B_LAYOUT": right}), arrays)
                self.assert_product(y, a, b)

    def test_producer_and_consumer_warps(self):
        arrays = a, b, y = self.array("fp16", 64, 320), self.array("fp16", 320, 64), self.array("fp32", 64, 64)
        layout = gl.NVMMASharedLayout(128, 16, rank=2)
        signature = dict.fromkeys("ab", f"tensordesc<fp16[64, 64],{layout!r}>") | {"y": "*fp32", "K": "constexpr"}
        source = GluonASTSource(kernels.by_roles, signature, {"K": 320})
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"maxnreg": 128})
        self.assertIn("setmaxnreg", compiled.asm["ptx"])
        self.launch(compiled, arrays, as_compiled=True)
        self.assert_product(y, a, b)

    def test_operands_through_cp_async(self):
        arrays = a, b, y = self.array("fp16", 64, 256), self.array("fp16", 32, 256), self.array("fp32", 64, 32)
        compiled = self.compile(kernels.by_pointers, arrays, {"K": 256, "N": 32, "DEPTH": 64})
        self.launch(compiled, arrays)
        self.assert_product(y, a, b.T)
        if "fence.proxy" not in compiled.asm["ptx"]:
            with self.assertRaisesRegex(RuntimeError, "missing proxy fence"):
                self.launch(compiled, arrays, as_compiled=True)

    def test_mma_of_int8_and_tf32(self):
        for name, result, instruction in [("i8", "i32", "m16n8k32.row.col"), ("fp32", "fp32", "f32.tf32.tf32.f32")]:
            with self.subTest(type=name):
                arrays = a, b, y = self.array(name, 64, 128), self.array(name, 32, 128), self.array(result, 64, 32)
                compiled = self.compile(kernels.by_pointers, arrays, {"K": 128, "N": 32, "DEPTH": 32}, arch=80)
                self.assertIn(instruction, compiled.asm["ptx"])
                self.launch(compiled, arrays)
                self.assert_product(y, a, b.T)

    def test_a_reduction_through_a_tensor_map(self):
        arrays = x, y = self.array("fp32", 6, 8, 32), self.array("fp32", 2, 8, 32)
        expected = y + x.reshape(3, 2, 8, 32).sum(0)
        self.launch(self.compile(kernels.add_tiles, arrays, {}, [(2, 8, 32)] * 2), arrays, (3, 1))
        np.testing.assert_array_equal(y, expected)

    def test_dependent_launch(self):
        x, y, z = (self.array("fp32", 2, 512) for _ in range(3))
        waits, hurries = (self.compile(kernels.centre_rows, [x, y], {"N": 512, "WAIT": w}) for w in (True, False))
        self.launch(waits, [x, y], (2, 1))
        self.launch(waits, [y, z], (2, 1), dependent=True)
        np.testing.assert_array_equal(z, y - y.sum(1, keepdims=True))
        with self.assertRaisesRegex(RuntimeError, "before griddepcontrol.wait"):
            self.launch(hurries, [z, x], (2, 1), dependent=True)

    @needs_recent_triton
    def test_clusters(self):
        arrays = x, y = self.array("fp32", 2, 2048), self.array("fp32", 2, 2048)
        compiled = self.compile(kernels.centre_rows, arrays, {"N": 2048, "WAIT": False}, num_ctas=4)
        self.assertIn("ld.shared::cluster", compiled.asm["ptx"])
        self.launch(compiled, arrays, (2, 1))
        np.testing.assert_array_equal(y, x - x.sum(1, keepdims=True))
        self.check_maps(("fp16", "fp16", "fp32"), (False, False), (128, 64, 64), num_ctas=2)

    @needs_recent_triton
    def test_multicast(self):
        arrays = x, y = self.array("fp16", 64, 64), self.array("fp16", 2, 64, 64)
        layout = gl.NVMMASharedLayout(128, 16, rank=2, cga_layout=[[0, 0]])
        source = GluonASTSource(kernels.to_both_blocks, {"x": f"tensordesc<fp16[64, 64],{layout!r}>", "y": "*fp16"})
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_ctas": 2})
        self.assertIn(".multicast::cluster", compiled.asm["ptx"])
        self.launch(compiled, arrays)
        np.testing.assert_array_equal(y, [x, x])
