"""Models from transformers under torch.compile(backend="frit"), against eager PyTorch."""

import os
import runpy
import unittest
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import frit.torch

DEVICE = os.environ.get("FRIT_TEST_DEVICE", "sim")
PLACE = DEVICE if DEVICE.startswith("cuda") else "cpu"
models = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "models.py"))
# The experts' grouped product is an operator of transformers' own, but for bf16.
PRODUCTS = r"aten\.(mm|addmm|bmm|_grouped_mm|_scaled_dot_product\w+)\.|transformers\.grouped_mm_fallback"


def outcome(model, inputs):
    output = model(**inputs)
    return output.logits, output.loss, torch.autograd.grad(output.loss, list(model.parameters()))


class Models(unittest.TestCase):
    def setUp(self):
        torch._dynamo.reset()
        self.report = frit.torch.Report()
        self.options = {"device": DEVICE, "report": self.report}

    def assert_leaves_only(self, pattern):
        self.assertTrue(self.report.programs)
        for name, _ in self.report.fallbacks:
            self.assertRegex(name, pattern)

    def compare(self, name, attention="eager", batches=(2,), **options):
        model = models["make_model"](name, attention).to(PLACE)
        compiled = torch.compile(model, backend="frit", fullgraph=True, options=self.options | options)
        for batch in batches:
            inputs = models["make_inputs"](model, batch, 8)
            for value in inputs.values() if len(batches) > 1 else ():
                torch._dynamo.mark_dynamic(value, 0)
            with torch.compiler.set_stance("default" if batch == batches[0] else "fail_on_recompile"):
                torch.testing.assert_close(outcome(compiled, inputs), outcome(model, inputs), rtol=1e-4, atol=2e-5)

    def test_llama_at_any_batch_size(self):
        self.compare("Llama", batches=(3, 2, 5))
        self.assert_leaves_only(PRODUCTS)

    def test_llama_with_fused_attention(self):
        self.compare("Llama", "sdpa")
        self.assert_leaves_only(PRODUCTS)

    def test_qwen3_moe(self):
        self.compare("Qwen3-MoE")
        self.assert_leaves_only(PRODUCTS)

    def test_gpt2(self):
        self.compare("GPT-2")
        self.assert_leaves_only(PRODUCTS)

    def test_gpt2_with_nothing_left_to_pytorch(self):
        self.compare("GPT-2", products="frit")
        self.assertEqual(self.report.fallbacks, {})

    def test_vit(self):
        self.compare("ViT")
        self.assert_leaves_only(PRODUCTS + r"|aten\.convolution")

    def test_smollm2_gives_the_same_tokens(self):
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(PLACE)
        prompt = AutoTokenizer.from_pretrained(name)("The capital of France is", return_tensors="pt").to(PLACE)
        settings = {"max_new_tokens": 8, "do_sample": False, "cache_implementation": "static", "disable_compile": True}
        expected = model.generate(**prompt, **settings)
        model.forward = torch.compile(model.forward, backend="frit", dynamic=False, options=self.options)
        self.assertEqual(model.generate(**prompt, **settings).tolist(), expected.tolist())
        self.assert_leaves_only(PRODUCTS)
