#!/usr/bin/env python3
"""Replaces distilgpt2's layer norms and GELUs with frit kernels, and compares the logits with PyTorch's.

Needs: pip install torch transformers. The first run downloads the model, about 350 MB.
"""

import argparse
import copy
import functools
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import frit

MODEL = "distilbert/distilgpt2"
PROMPT = "The quick brown fox jumps over the lazy dog, and then it"


def replace_layers(model: torch.nn.Module, device: str) -> int:
    norm = frit.compile("layer_norm(x, weight, bias, eps)", device=device)
    gelu = frit.compile("gelu(x, approximate='tanh')", device=device)

    def run(program: frit.Program, x: torch.Tensor, **parameters: object) -> torch.Tensor:
        return program(x=x, **parameters)

    replaced = 0
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.LayerNorm):
            layer.forward = functools.partial(run, norm, weight=layer.weight, bias=layer.bias, eps=layer.eps)
            replaced += 1
        elif name.endswith("mlp.act"):
            layer.forward = functools.partial(run, gelu)
            replaced += 1
    return replaced


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="sim", help="sim, or cuda")
    device = parser.parse_args().device
    place = device if device.startswith("cuda") else "cpu"

    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids.to(place)
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval().to(place)
    with torch.no_grad():
        exact = copy.deepcopy(model).double()(tokens).logits
        theirs = model(tokens).logits
        replaced = replace_layers(model, device)
        ours = model(tokens).logits

    # Rounding is measured, not assumed: it is how far PyTorch's own float32 lies from its float64.
    their_error, our_error = float((theirs - exact).abs().max()), float((ours - exact).abs().max())
    same_tokens = torch.equal(ours.argmax(-1), theirs.argmax(-1))
    print(f"{replaced} layers replaced on {device}; {frit.counters()}")
    print(f"logits up to {float(exact.abs().max()):.0f}; frit - PyTorch: {float((ours - theirs).abs().max()):.1e}")
    print(f"largest error against float64: PyTorch {their_error:.1e}, frit {our_error:.1e}")
    print(f"the likeliest tokens {'agree' if same_tokens else 'DIFFER'} at all {tokens.shape[1]} positions")
    return 0 if replaced and same_tokens and our_error <= 4 * their_error else 1


if __name__ == "__main__":
    sys.exit(main())
