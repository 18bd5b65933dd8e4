"""The machine code of attention at its real sizes. tests/codegen/chains_test.cpp checks its values."""

import unittest

from bench import sass
from bench.launches import compile_program

CAUSAL = "y = scaled_dot_product_attention(q, k, v, is_causal=True)"


def heads(size, names="q k v"):
    return [f"{name}=bf16[4,16,8192,{size}]" for name in names.split()]


class AttentionTest(unittest.TestCase):
    def check(self, program, arguments):
        compiled = compile_program(program, arguments, False)
        for launch in compiled.launches:
            code = sass.disassemble(compiled.cubin)[launch.name]
            products = sum(each.opcode == "HGMMA" for each in code)
            waits = sum(each.opcode == "WARPGROUP" and "DEPBAR" in each.modifiers for each in code)
            # Where ptxas cannot show that accumulators are left alone, it waits after every product.
            self.assertLess(2 * waits, products, launch.name)
            self.assertEqual(launch.local_bytes, 0, launch.name)

    def test_products_run_together_and_nothing_spills(self):
        for size in (64, 128, 256):
            with self.subTest(size=size):
                self.check(CAUSAL, heads(size))

    def test_so_do_the_gradients(self):
        self.check(CAUSAL + "\ndq, dk, dv = vjp(y, (q, k, v), dy)", heads(128, "q k v dy"))

    def test_and_long_calculations_on_each_score(self):
        self.check("weighted_sum(dropout(softmax(q @ k.mT), 0.1, seed), v)", [*heads(64), "seed=1"])

    def test_and_a_soft_cap_or_a_bias(self):
        self.check("weighted_sum(softmax(50 * tanh(q @ k.mT / 400)), v)", heads(128))
        self.check("scaled_dot_product_attention(q, k, v, bias)", [*heads(128), "bias=bf16[8192,8192]"])
