"""The trace of attention's kernels, against the simulator's counts and against counts by hand."""

import unittest

from bench import h100
from bench.driver import Device, Loaded
from bench.floor import time_floor
from bench.launches import compile_program
from bench.program_timer import ProgramTimer

PLAIN = "scaled_dot_product_attention(q, k, v)"
CAUSAL = "scaled_dot_product_attention(q, k, v, is_causal=True)"
PAGED = """def pages(cache):
    return swapaxes(cache[table].reshape(len(q), -1, 8, 128), 1, 2)
seen = arange(16 * table.shape[1]) < length[:, None, None, None]
y = scaled_dot_product_attention(q, pages(keys), pages(values), attn_mask=seen, enable_gqa=True)"""


def prefill(program, shape):
    return compile_program(program, [f"{name}=bf16[{shape}]" for name in "qkv"])


def decode(batch, pages):
    caches = [f"{name}=bf16[{batch * pages},16,8,128]" for name in ("keys", "values")]
    others = [f"q=bf16[{batch},32,1,128]", f"table=i32[{batch},{pages}]", f"length=i32[{batch}]"]
    return compile_program(PAGED, caches + others)


def tensor_flop(floor):
    return sum(section.tensor_flop for kernel in floor.kernels for section in kernel.sections)


class AttentionFloorTest(unittest.TestCase):
    def test_the_trace_has_the_multiplies_that_the_simulator_counts(self):
        device = Device("sim")
        timer = ProgramTimer(device)
        for compiled, share in [(prefill(CAUSAL, "1,1,600,64"), 1), (decode(2, 9), h100.MMA_SYNC_SHARE)]:
            addresses = timer.place(compiled)
            device.take_simulated_counters()
            Loaded(device, compiled).launch(addresses)
            counted = device.take_simulated_counters()["matrix_multiplies"]
            self.assertEqual(round(tensor_flop(time_floor(compiled)) * share), 2 * counted)

    def test_prefill_is_bound_by_its_products_and_a_causal_mask_halves_them(self):
        flop = 2 * 2 * 64 * 8192**2 * 128
        for program, share in [(PLAIN, 1), (CAUSAL, 0.5)]:
            floor = time_floor(prefill(program, "4,16,8192,128"))
            self.assertEqual((floor.bound, floor.doubts()), ("tensor cores", []))
            self.assertAlmostEqual(tensor_flop(floor) / flop, share, delta=0.03)

    def test_decoding_loads_the_whole_cache_once(self):
        for batch, pages in [(64, 256), (1, 16384)]:
            compiled = decode(batch, pages)
            floor = time_floor(compiled)
            self.assertEqual((floor.bound, floor.doubts()), ("memory", []))
            self.assertLess(floor.ratio, 1.1)
            for name in ("keys", "values"):
                loaded = floor.kernels[0].loaded[floor.names.index(name) + 1]
                self.assertAlmostEqual(loaded / compiled.tensors[name].bytes, 1, delta=0.01)
