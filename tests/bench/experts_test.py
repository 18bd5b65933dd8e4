"""What the example of a layer of experts costs. examples/mixture_of_experts.py checks its values."""

import unittest
from pathlib import Path

from bench.launches import compile_program

PROGRAM = Path(__file__).parents[2] / "examples" / "mixture_of_experts.frit"
TOKENS, CHOSEN, WIDTH, HIDDEN = 4096, 8, 2048, 768


class ExpertsTest(unittest.TestCase):
    def test_a_layer_takes_seven_kernels_and_little_more_than_its_activations(self):
        arguments = f"x=bf16[{TOKENS},{WIDTH}] router=bf16[128,{WIDTH}] k={CHOSEN}"
        arguments += f" gate_up=bf16[128,{2 * HIDDEN},{WIDTH}] down=bf16[128,{WIDTH},{HIDDEN}]"
        compiled = compile_program(PROGRAM.read_text(), arguments.split(), False)
        self.assertLessEqual(len(compiled.launches), 7)
        self.assertLess(compiled.workspace_bytes, 2 * TOKENS * CHOSEN * (HIDDEN + WIDTH) * 2)
