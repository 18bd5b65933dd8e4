"""Functions of the installed transformers, unchanged under frit.jit, against PyTorch."""

import importlib
import inspect
import unittest

import torch

import frit

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
EXPERTS = {
    "Qwen3Moe": {"num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": True},
    "DeepseekV3": {"n_routed_experts": 16, "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3},
}
MODELS = {"Llama": "llama", "Gemma": "gemma", "Qwen3Moe": "qwen3_moe", "DeepseekV3": "deepseek_v3"}


def randomised(module):
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.data.normal_(0, 0.3)
    return module.eval()


def calls(prefix, folder):
    """Each function with its arguments."""
    code = importlib.import_module(f"transformers.models.{folder}.modeling_{folder}")
    config = getattr(code, f"{prefix}Config")(**SIZES, **EXPERTS.get(prefix, {}))
    x = torch.randn(2, 5, 32, requires_grad=True)
    q, k, v = torch.randn(2, 4, 5, 8), torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 8)
    layers = [(getattr(code, f"{prefix}RMSNorm")(32), x), (getattr(code, f"{prefix}MLP")(config), x)]
    layers += [(getattr(code, f"{prefix}RotaryEmbedding")(config), x, torch.arange(5)[None])]
    layers += [(kind(config), x) for name, kind in vars(code).items() if name.lower().endswith("topkrouter")]
    for layer, *arguments in layers:
        yield type(layer).forward, (randomised(layer), *arguments)
    rope = code.apply_rotary_pos_emb
    if isinstance(rope, torch.nn.Module):  # a decorator has put the function inside one
        rope = inspect.getclosurevars(rope.forward).nonlocals["func"]
    yield rope, (q, k, *torch.randn(2, 2, 5, 8))
    attention = torch.nn.Module().eval()
    attention.num_key_value_groups = 2
    yield code.eager_attention_forward, (attention, q, k, v, torch.full((5, 5), -torch.inf).triu(1), 0.3, 0.1)


class Pasted(unittest.TestCase):
    def test_results_and_gradients(self):
        torch.manual_seed(0)
        for prefix, folder in MODELS.items():
            for function, arguments in calls(prefix, folder):
                with self.subTest(model=prefix, function=function.__qualname__):
                    self.compare(function, arguments)

    def compare(self, function, arguments):
        results = [frit.jit(function, device="sim")(*arguments), function(*arguments)]
        ours, theirs = (list(each) if isinstance(each, tuple) else [each] for each in results)
        if not theirs[-1].is_floating_point():  # a router's experts, in any order
            for each in ours, theirs:
                each[2], order = each[2].long().sort()
                each[1] = each[1].gather(1, order)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
        if theirs[0].requires_grad:
            leaves = [arguments[1], *arguments[0].parameters()]
            slopes = (torch.autograd.grad(each[0].square().sum(), leaves) for each in (ours, theirs))
            torch.testing.assert_close(*slopes, rtol=1e-4, atol=1e-4)
