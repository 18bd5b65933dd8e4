#!/usr/bin/env python3
"""Compiles a small model with frit's back end, compares it with eager PyTorch, and prints the programs.

Without a GPU it runs on the simulator. Needs: pip install torch, and frit itself.
"""

import tempfile
from pathlib import Path

import torch

place = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.GELU(), torch.nn.RMSNorm(128)).to(place)
x = torch.randn(8, 32, device=place)

with tempfile.TemporaryDirectory() as folder:
    options = {"device": "cuda" if place == "cuda" else "sim", "folder": folder}
    compiled = torch.compile(model, backend="frit", options=options)
    actual, expected = (
        torch.autograd.grad(each(x).sin().sum(), list(model.parameters())) for each in (compiled, model)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    for path in sorted(Path(folder).iterdir()):
        print(f"# {path.name}\n{path.read_text()}")
print("The gradients agree with eager PyTorch.")
