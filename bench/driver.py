"""The CUDA Driver API through ctypes, for a GPU or for the simulator."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import replace

from bench.launches import Compiled, Launch, TensorMap, build_path, placed

L2_BYTES, MAJOR, MINOR = 38, 75, 76  # device attributes
CLUSTER_DIMENSION = 4  # a launch's attribute
MAX_DYNAMIC_SHARED_BYTES = 8  # a function attribute
TENSOR_MAP_BYTES = 128
SWIZZLE_128, FETCH_256 = 3, 3  # as in runtime/tensor_maps.cpp
GLOBAL_CAPTURE = 0  # the mode that bars the most
SIMULATOR_COUNTERS = (
    *("launches", "warp_instructions", "thread_instructions", "sectors_loaded", "sectors_stored"),
    *("bank_conflicts", "barriers", "shuffles", "local_accesses", "matrix_multiplies"),
)


class Device:
    def __init__(self, name: str) -> None:
        """The name is sim, sim:sm_NN, cuda or cuda:N."""
        kind, _, ordinal = name.partition(":")
        self.is_simulated = kind == "sim"
        self.library = ctypes.CDLL(str(build_path("lib", "libfrit_sim.so")) if self.is_simulated else "libcuda.so.1")
        self.call("cuInit", 0)
        self.handle = c_int()
        for self.ordinal in itertools.count() if ordinal.startswith("sm_") else [int(ordinal or 0)]:
            self.call("cuDeviceGet", byref(self.handle), self.ordinal)
            self.arch = f"sm_{self.attribute(MAJOR)}{self.attribute(MINOR)}"
            if self.arch == ordinal:
                break
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", self.handle))
        self.stream = self.create("cuStreamCreate", 1)
        model = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", model, len(model), self.handle)
        self.model = model.value.decode()

    def call(self, function: str, *arguments: object) -> None:
        if status := self.library[function](*arguments):
            detail = ""
            if self.is_simulated:
                self.library.fritSimLastError.restype = ctypes.c_char_p
                detail = self.library.fritSimLastError().decode()
            raise RuntimeError(f"{function} gave error {status} {detail}")

    def create(self, function: str, *arguments: object) -> c_void_p:
        result = c_void_p()
        self.call(function, byref(result), *arguments)
        return result

    def attribute(self, which: int) -> int:
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), which, self.handle)
        return value.value

    def allocate(self, size: int) -> int:
        return self.create("cuMemAlloc_v2", c_size_t(max(size, 1))).value or 0

    def free(self, address: int) -> None:
        self.call("cuMemFree_v2", c_void_p(address))

    def upload(self, address: int, data: bytes) -> None:
        self.call("cuMemcpyHtoD_v2", c_void_p(address), data, c_size_t(len(data)))

    def download(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.synchronise()
        self.call("cuMemcpyDtoH_v2", data, c_void_p(address), c_size_t(size))
        return data.raw

    def copy(self, to: int, source: int, size: int) -> None:
        self.call("cuMemcpyDtoDAsync_v2", c_void_p(to), c_void_p(source), c_size_t(size), self.stream)

    def synchronise(self) -> None:
        self.call("cuCtxSynchronize")

    @contextmanager
    def captured(self, work: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """A function that replays, as a graph, what `work` queues on the stream."""
        graph = c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, GLOBAL_CAPTURE)
        try:
            work()
        finally:
            self.call("cuStreamEndCapture", self.stream, byref(graph))
        executable = self.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        try:
            yield lambda: self.call("cuGraphLaunch", executable, self.stream)
        finally:
            self.call("cuGraphExecDestroy", executable)
            self.call("cuGraphDestroy", graph)

    def encode(self, tensor_map: TensorMap, addresses: list[int]) -> bytes:
        rank, room = len(tensor_map.sizes), ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
        aligned = ctypes.addressof(room) + -ctypes.addressof(room) % 64
        unsigned_type, start = tensor_map.strides[0].bit_length() - 1, c_void_p(placed(tensor_map.address, addresses))
        sizes, strides = (c_uint64 * rank)(*tensor_map.sizes), (c_uint64 * rank)(*tensor_map.strides[1:])
        box, steps = (c_int * rank)(*tensor_map.box), (c_int * rank)(*[1] * rank)
        options = 0, SWIZZLE_128, FETCH_256, 0
        self.call(
            "cuTensorMapEncodeTiled",
            c_void_p(aligned),
            unsigned_type,
            rank,
            start,
            sizes,
            strides,
            box,
            steps,
            *options,
        )
        return ctypes.string_at(aligned, TENSOR_MAP_BYTES)

    def simulated_traffic(self, address: int) -> int:
        loaded, stored = c_uint64(), c_uint64()
        self.call("fritSimTraffic", c_void_p(address), byref(loaded), byref(stored))
        return loaded.value + stored.value

    def take_simulated_counters(self) -> dict[str, int]:
        values = (c_uint64 * len(SIMULATOR_COUNTERS))()
        self.library.fritSimCounters(values)
        self.library.fritSimResetCounters()
        return dict(zip(SIMULATOR_COUNTERS, values, strict=True))


class Loaded:
    """Compiled kernels on a device."""

    def __init__(self, device: Device, compiled: Compiled) -> None:
        self.device, self.launches = device, compiled.launches
        module = device.create("cuModuleLoadData", compiled.ptx.encode() if device.is_simulated else compiled.cubin)
        self.functions = [device.create("cuModuleGetFunction", module, each.name.encode()) for each in self.launches]
        for function, launch in zip(self.functions, self.launches, strict=True):
            if launch.dynamic_shared_bytes:
                device.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, launch.dynamic_shared_bytes)

    def parameters(self, launch: Launch, addresses: list[int]) -> list[bytes]:
        arguments = [replace(launch, arguments=[each]).packed(addresses) for each in launch.arguments]
        return [*(self.device.encode(each, addresses) for each in launch.tensor_maps), *arguments]

    def launch(self, addresses: list[int]) -> None:
        """The addresses are those of the tensors, then that of the workspace."""
        for function, launch in zip(self.functions, self.launches, strict=True):
            values = self.parameters(launch, addresses)
            pointers = (ctypes.c_char_p * len(values))(*values)
            # A CUlaunchAttribute, then a CUlaunchConfig. With no dependent launch, each kernel is timed by itself.
            cluster = struct.pack("i4x3I52x", CLUSTER_DIMENSION, launch.cluster_blocks, 1, 1)
            attributes = ctypes.create_string_buffer(cluster)
            shape = (launch.blocks, 1, 1, launch.threads, 1, 1, launch.dynamic_shared_bytes)
            stream, count = self.device.stream.value or 0, int(launch.cluster_blocks > 1)
            config = struct.pack("7IPPI4x", *shape, stream, ctypes.addressof(attributes), count)
            self.device.call("cuLaunchKernelEx", config, function, pointers, None)
