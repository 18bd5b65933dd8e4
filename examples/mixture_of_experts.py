#!/usr/bin/env python3
"""Runs a small Qwen3 layer of experts as one frit program, and compares it with transformers'.

Needs: pip install torch transformers.
"""

import argparse
import copy
import sys
from pathlib import Path

import torch
from transformers import Qwen3MoeConfig
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeSparseMoeBlock

import frit

TOKENS, EXPERTS, CHOSEN, WIDTH = 200, 16, 4, 128


def make_layer() -> torch.nn.Module:
    config = Qwen3MoeConfig(
        hidden_size=WIDTH,
        moe_intermediate_size=96,
        num_experts=EXPERTS,
        num_experts_per_tok=CHOSEN,
        norm_topk_prob=True,
        experts_implementation="eager",
    )
    layer: torch.nn.Module = Qwen3MoeSparseMoeBlock(config).requires_grad_(False)
    for parameter in layer.parameters():
        parameter.normal_(std=WIDTH**-0.5)
    return layer.bfloat16()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="sim", help="sim, or cuda")
    device = parser.parse_args().device
    place = device if device.startswith("cuda") else "cpu"

    torch.manual_seed(0)
    layer, x = make_layer().to(place), torch.randn(TOKENS, WIDTH, device=place).bfloat16()
    weights = dict(layer.named_parameters())
    program = frit.compile(Path(__file__).with_suffix(".frit").read_text(), device=device)
    before = frit.counters().launches
    ours = program(
        x=x,
        router=weights["gate.weight"],
        gate_up=weights["experts.gate_up_proj"],
        down=weights["experts.down_proj"],
        k=CHOSEN,
    )
    kernels = frit.counters().launches - before

    # Rounding is measured, not assumed: it is how far transformers' own bfloat16 lies from its float32.
    exact = copy.deepcopy(layer).float()(x.float()[None])[0]
    errors = [(each.float() - exact).norm(dim=1) / exact.norm(dim=1) for each in (layer(x[None])[0], ours)]
    # transformers rounds the router's scores, and so sends a few tokens to other experts. The median leaves those out.
    their_error, our_error = float(errors[0].median()), float(errors[1].max())
    print(f"{kernels} kernels on {device}")
    print(f"a token's error against float32: transformers' median {their_error:.1e}, frit's largest {our_error:.1e}")
    return 0 if kernels <= 7 and our_error <= their_error else 1


if __name__ == "__main__":
    sys.exit(main())
