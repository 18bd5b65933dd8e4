"""Asks a GPU about the things that the simulator, the runtime and the time floor assume."""

import ctypes
import math
import os
import random
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from bench.driver import Device, Loaded
from bench.launches import Argument, Compiled, Launch, build_path, compile_frit, placeholder
from bench.rates import rates
from bench.suite import select

Finding = tuple[bool | None, str]
VERDICTS = {True: "ok", False: "FAILED", None: "rate"}

# Runs one instruction on each 32-bit word, in place. It reads x or its upper half h, and writes y, g or b.
KERNEL = """.version {version}
.target {arch}
.address_size 64
.visible .entry probe(.param .u64 words) {{
  .reg .b32 x, y, i, t; .reg .b16 h, g; .reg .b8 b; .reg .b64 p, w;
  ld.param.u64 p, [words]; cvta.to.global.u64 p, p;
  mov.u32 i, %ctaid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, 256, t; mul.wide.u32 w, i, 4; add.u64 p, p, w;
  ld.global.b32 x, [p]; mov.b32 {{g, h}}, x;
  {body};
  st.global.b32 [p], y;
}}"""
# Each with the first chip that has it.
CONVERSIONS = {
    "cvt.rn.f16.f32 g, x; cvt.u32.u16 y, g": 75,
    "cvt.f32.f16 y, h": 75,
    "cvt.rn.f16x2.f32 y, x, 0f3f800000": 80,
    "cvt.rn.bf16x2.f32 y, x, 0f3f800000": 80,
    **{f"cvt.rn.satfinite.{to}x2.f32 g, x, 0f3f800000; cvt.u32.u16 y, g": 89 for to in ("e4m3", "e5m2")},
    **{f"cvt.rn.satfinite.{to}x2.f16x2 g, x; cvt.u32.u16 y, g": 89 for to in ("e4m3", "e5m2")},
    **{f"cvt.rn.f16x2.{source}x2 y, h": 89 for source in ("e4m3", "e5m2")},
    "cvt.rn.satfinite.e2m1x2.f32 b, x, 0f3f800000; cvt.u32.u8 y, b": 100,
    **{f"cvt.{mode}.satfinite.ue8m0x2.f32 g, x, 0f3f800000; cvt.u32.u16 y, g": 100 for mode in ("rz", "rp")},
}
LOWER_HALVES = (0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF)  # around each type's ties

# The function, the range of its arguments, and the manual's bound on the error given the exact result.
APPROXIMATIONS: dict[str, tuple[Callable[[float], float], float, float, Callable[[float], float]]] = {
    "ex2.approx.ftz": (lambda x: 2**x, -120, 120, lambda y: 2 * ulp(y)),
    "lg2.approx": (math.log2, 0.01, 8, lambda y: 2**-22 * max(1, abs(y))),
    "rcp.approx.ftz": (lambda x: 1 / x, 0.5, 4, lambda y: ulp(y)),
    "sqrt.approx": (math.sqrt, 0.5, 4, lambda y: 2**-23 * y),
    "rsqrt.approx": (lambda x: x**-0.5, 0.5, 4, lambda y: 2**-22.9 * y),
    "tanh.approx": (math.tanh, -6, 6, lambda y: 2**-11 * abs(y)),
}
# As in runtime/loader.cpp, which then tries the PTX.
REFUSALS = (200, 209, 218, 221, 222, 223, 300)


def ulp(value: float) -> float:
    return math.ulp(value) * 2**29


def run_on_words(device: Device, body: str, words: bytes) -> bytes:
    capability = int(device.arch[3:])
    arch, version = (f"{device.arch}a", "8.8") if capability >= 100 else (device.arch, "8.1")
    ptx = KERNEL.format(version="9.0" if capability == 110 else version, arch=arch, body=body)
    launch = Launch("probe", len(words) // 1024, 256, [Argument(8, placeholder(0), True)], 0, 0, 0)
    address = device.allocate(len(words))
    device.upload(address, words)
    device.synchronise()
    Loaded(device, Compiled("", ptx, ptx.encode(), {}, 0, [launch])).launch([address])
    results = device.download(address, len(words))
    device.free(address)
    return results


def conversions(device: Device) -> Iterator[Finding]:
    """Every f16, bf16 and fp8 input and the f32 ones near each tie, bit for bit against the simulator."""
    simulator = device if device.is_simulated else Device(f"sim:{device.arch}")
    inputs = array("I", (upper << 16 | lower for upper in range(1 << 16) for lower in LOWER_HALVES))
    for body in (body for body, first in CONVERSIONS.items() if first <= int(device.arch[3:])):
        found, expected = (array("I", run_on_words(each, body, inputs.tobytes())) for each in (device, simulator))
        wrong = [] if found == expected else [i for i in range(len(inputs)) if found[i] != expected[i]]
        examples = "".join(f"; {inputs[i]:08x} gave {found[i]:x}, not {expected[i]:x}" for i in wrong[:3])
        yield not wrong, f"{body.split()[0]}: {len(wrong)} of {len(inputs)} differ from the simulator's{examples}"


def approximations(device: Device) -> Iterator[Finding]:
    draw = random.Random(0)
    for name, (function, low, high, bound) in APPROXIMATIONS.items():
        inputs = array("f", (draw.uniform(low, high) for _ in range(1 << 15)))
        found = array("f", run_on_words(device, f"{name}.f32 y, x", inputs.tobytes()))
        shares = [abs(y - exact) / bound(exact) for y, exact in zip(found, map(function, inputs), strict=True)]
        yield all(share <= 1 for share in shares), f"{name}.f32 errs by up to {max(shares):.2f} of the manual's bound"


def foreign_cubins(device: Device) -> Iterator[Finding]:
    (case,) = select(["blend"], [1])
    for arch in ("sm_75", "sm_90", "sm_120"):
        if arch[:-1] != device.arch[:-1]:
            status = device.library.cuModuleLoadData(byref(c_void_p()), compile_frit(case, arch).cubin)
            yield status in REFUSALS, f"a cubin for {arch} gives error {status}"


class Options(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("device", c_char_p), ("flags", c_uint64), ("bundles", c_void_p), ("n", c_size_t))


class Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", c_int32), ("rank", c_int32), ("shape", c_void_p), ("strides", c_void_p))


def first_launches(device: Device) -> Iterator[Finding]:
    """Through the C API: each case compiles, loads and launches a kernel of its own, which adds to a counter."""
    frit, counter, one = ctypes.CDLL(str(build_path("lib", "libfrit.so"))), device.allocate(4), c_int64(1)
    frit.frit_last_error.restype = c_char_p
    name = f"sim:{device.arch}" if device.is_simulated else f"cuda:{device.ordinal}"
    options, tensor = Options(ctypes.sizeof(Options), name.encode()), Tensor(counter, 13, 1, ctypes.addressof(one))

    def add(step: int) -> str:
        """Returns the error, if any."""
        kernel, signature = c_void_p(), (c_char_p * 1)(b"x=i32[1]")
        status = frit.frit_compile(f"x += {step}".encode(), signature, c_size_t(1), byref(options), byref(kernel))
        status = status or frit.frit_kernel_launch(kernel, byref(tensor), c_size_t(1), device.stream, None, c_size_t())
        return str(frit.frit_last_error().decode()) if status else ""

    def count() -> int:
        return int.from_bytes(device.download(counter, 4), "little")

    device.upload(counter, bytes(4))
    device.synchronise()
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(add, 1).result()
    yield count() == 1, f"a first launch from a thread with no context {error}"

    errors: list[str] = []
    with device.captured(lambda: errors.append(add(10))) as replay:
        replay()
        replay()
        yield count() == 21, f"a first launch under capture {errors[0]}"

    if not (child := os.fork()):
        os._exit("forked" not in add(100))
    yield os.waitpid(child, 0)[1] == 0, "a first launch in a forked child is refused with the cause"


def floor_constants(device: Device) -> Iterator[Finding]:
    """These have no verdict: the floor is for an H100, and this may be another chip."""
    for name, found, assumed in rates(device):
        yield None, f"{name}: {'ran' if device.is_simulated else f'{found:.3g}'}; the time floor assumes {assumed:.3g}"


def probe(device_name: str) -> int:
    device, failures = Device(device_name), 0
    print("A dry run: the simulator stands in for the GPU." if device.is_simulated else device.model)
    for topic in (conversions, approximations, foreign_cubins, floor_constants, first_launches):
        try:
            for holds, words in topic(device):
                print(f"{VERDICTS[holds]:8}{words.strip()}", flush=True)
                failures += holds is False
        except RuntimeError as error:
            print(f"FAILED  {topic.__name__}: {error}", flush=True)
            failures += 1
    return 1 if failures else 0
