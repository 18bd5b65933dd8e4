"""The way that GPU arrays take, with the simulator as the CUDA driver and a stand-in for CuPy."""

import contextlib
import copy
import ctypes
import os
import sys
import tempfile
import types
import unittest
from ctypes import byref, c_int32, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

from common import LONG, NEEDS_WORKSPACE, need, python

import frit

np = need("numpy")


class DLManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("rest", c_uint64 * 3),
    )


def cuda(name, *arguments):
    status = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    assert status == 0, f"{name} gave {status}"


@contextlib.contextmanager
def on_gpu(ordinal):
    context = c_void_p()
    cuda("cuDevicePrimaryCtxRetain", byref(context), ordinal)
    cuda("cuCtxPushCurrent_v2", context)
    yield
    cuda("cuCtxPopCurrent_v2", byref(context))


def current_gpu():
    ordinal = c_int32()
    cuda("cuCtxGetDevice", byref(ordinal))
    return ordinal.value


class Array:
    made = 0

    def __init__(self, shape, dtype):
        Array.made += 1
        self.host = np.zeros(shape, dtype)
        self.dtype, self.gpu, self.data = self.host.dtype, current_gpu(), c_void_p()
        self.shape, self.strides, self.itemsize = self.host.shape, self.host.strides, self.host.itemsize
        # CuPy's pool would serve this without the driver, so it must be allowed under capture.
        mode = c_int32(2)
        cuda("cuThreadExchangeStreamCaptureMode", byref(mode))
        cuda("cuMemAlloc_v2", byref(self.data), c_size_t(self.host.nbytes))
        cuda("cuThreadExchangeStreamCaptureMode", byref(mode))

    @property
    def device(self):
        return on_gpu(self.gpu)

    def set(self, values):
        self.host[...] = values
        with self.device:
            cuda("cuMemcpyHtoD_v2", self.data, c_void_p(self.host.ctypes.data), c_size_t(self.host.nbytes))
        return self

    def get(self):
        with self.device:
            cuda("cuMemcpyDtoH_v2", c_void_p(self.host.ctypes.data), self.data, c_size_t(self.host.nbytes))
        return self.host.tolist()

    def with_step(self, step_bytes):
        """A view of a vector that starts at its last element."""
        view = copy.copy(self)
        view.data, view.strides = c_void_p(self.data.value + self.host.nbytes - self.itemsize), (step_bytes,)
        return view

    def __dlpack__(self, stream):
        self.sizes = np.array(self.host.shape, np.int64)
        code, bits = "iuf".index(self.dtype.kind), 8 * self.dtype.itemsize
        # As CuPy 14.2 does, which spoils a negative stride.
        self.steps = np.array([stride % 2**64 // self.itemsize for stride in self.strides], np.uint64)
        layout = self.sizes.ctypes.data, self.steps.ctypes.data
        self.lent = DLManagedTensor(self.data, (2, self.gpu), self.host.ndim, code, bits, 1, *layout)
        new_capsule = ctypes.pythonapi.PyCapsule_New
        new_capsule.restype = ctypes.py_object
        return new_capsule(byref(self.lent), b"dltensor", None)


def check_in_this_process():
    streams = {}
    cupy = sys.modules["cupy"] = types.ModuleType("cupy")
    cupy.ndarray = cupy.empty = Array
    cupy.cuda = types.SimpleNamespace(
        Device=on_gpu, get_current_stream=lambda: types.SimpleNamespace(ptr=streams.get(current_gpu(), 0))
    )
    test = unittest.TestCase()
    cuda("cuInit", 0)
    with on_gpu(0):
        first = Array(3, "f4").set([1, 2, 3])
    with on_gpu(1):
        second = Array(3, "f4").set([4, 5, 6])
        long = Array(LONG, "i4").set(range(LONG))

    # One program serves each GPU, from a thread that has no context.
    double = frit.compile("x * 2")
    doubled = [double(x=x) for x in (first, second)]
    test.assertEqual([(y.gpu, y.get()) for y in doubled], [(0, [2, 4, 6]), (1, [8, 10, 12])])
    test.assertRaisesRegex(frit.Error, "'x' is on cuda:0, but 'out' is on cuda:1", double, x=first, out=second)
    test.assertRaisesRegex(frit.Error, "one framework", double, x=first, out=np.ones(3))
    for device in ("cuda:1", "sim"):
        test.assertRaisesRegex(frit.Error, "arrays are on cuda:0", frit.compile("x * 2", device=device), x=first)

    test.assertEqual(double(x=first.with_step(-4)).get(), [6, 4, 2])
    test.assertRaisesRegex(frit.Error, "not whole numbers", double, x=first.with_step(-3))

    # The simulator's times mean nothing, so any candidate may win.
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "tuned.json")
        default, best = double.tune({"x": second}, candidates=1, save_to=records, progress=lines.append)
        test.assertIn("x=f32[3]", records.read_text())
    test.assertEqual((len(lines), second.get(), double(x=second).get()), (2, [4, 5, 6], [8, 10, 12]))
    test.assertLessEqual(best, default)

    # A constant input is loaded before the kernel that writes it has ended.
    write = frit.compile("x[...] = x + 1")
    with on_gpu(0):
        weights = Array(256, "f4")
    for overlaps in (False, True):
        read = frit.compile("x * 3", dependent_launch=overlaps, constant_inputs=["x"])
        out = read(x=weights.set(0))
        write(x=weights)
        with test.assertRaisesRegex(frit.Error, "dependent launch") if overlaps else contextlib.nullcontext():
            read(x=weights, out=out)
    test.assertRaisesRegex(TypeError, "list of names", frit.compile, "x * 3", constant_inputs="x")

    # Work that a capture holds back went to the current stream.
    stream, graph, replay = c_void_p(), c_void_p(), c_void_p()
    with on_gpu(1):
        cuda("cuStreamCreate", byref(stream), 1)
        streams[1] = stream.value
        cuda("cuStreamBeginCapture_v2", stream, 0)
        made = Array.made
        y = double(x=second)
        frit.compile(NEEDS_WORKSPACE)(x=long)
        test.assertEqual(Array.made, made + 2, "the output and the workspace are the framework's")
        cuda("cuStreamEndCapture", stream, byref(graph))
        cuda("cuGraphInstantiateWithFlags", byref(replay), graph, c_uint64(0))
        second.set([7, 8, 9])
        test.assertEqual(long.get()[0], 0)
        cuda("cuGraphLaunch", replay, stream)
        cuda("cuStreamSynchronize", stream)
    test.assertEqual((y.get(), long.get()[0]), ([14, 16, 18], LONG - 1))
    print("checked")


class SimulatedGpu(unittest.TestCase):
    def test_devices_streams_and_capture(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "libcuda.so.1").symlink_to(Path(frit.__file__).with_name("libfrit_sim.so"))
            path = os.pathsep.join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")]))
            self.assertEqual(python(__file__, LD_LIBRARY_PATH=path, FRIT_CACHE_DIR=folder), "checked\n")


if __name__ == "__main__":
    check_in_this_process()
