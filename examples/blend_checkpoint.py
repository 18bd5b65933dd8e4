#!/usr/bin/env python3
"""Merges two layers of a real checkpoint with `frit run`, casts to fp8, and compares every bit with PyTorch.

Needs: pip install torch safetensors huggingface_hub. The first run downloads distilgpt2, about 350 MB.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import load_file

# Each weight comes from the layer in which it is larger.
PROGRAM = "m = abs(A) > abs(B); C = e4m3((A*m + B*(1-m)) * scale)"
FIRST = "transformer.h.0.mlp.c_fc.weight"
SECOND = "transformer.h.5.mlp.c_fc.weight"
E4M3_MAX = 448


def with_pytorch(a: torch.Tensor, b: torch.Tensor, scale: float) -> torch.Tensor:
    m = (a.abs() > b.abs()).float()
    return ((a * m + b * (1 - m)) * scale).to(torch.float8_e4m3fn)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frit", type=Path, default=Path(__file__).resolve().parent.parent / "build/bin/frit")
    parser.add_argument("--device", help="as for frit run")
    args = parser.parse_args()

    checkpoint = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    with safe_open(checkpoint, framework="pt") as file:
        a, b = file.get_tensor(FIRST), file.get_tensor(SECOND)
    scale = E4M3_MAX / float(torch.maximum(a.abs(), b.abs()).max())

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "blend.safetensors"
        command = [args.frit, "run", PROGRAM, "--out", out, "--json"]
        command += ["--in", f"A={checkpoint}:{FIRST}", f"B={checkpoint}:{SECOND}", f"scale={scale}"]
        command += ["--device", args.device] if args.device else []
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        got = load_file(out)["C"].view(torch.uint8)
        differing = int((got != with_pytorch(a, b, scale).view(torch.uint8)).sum())

    print(f"{report['outputs']['C']} from {report['kernels']} kernel(s) on {report['device']}")
    for name, traffic in report.get("traffic", {}).items():
        print(f"  {name}: {traffic['loaded']} bytes loaded, {traffic['stored']} stored")
    print(f"{differing} of {a.numel()} elements differ from PyTorch {torch.__version__}")
    return 1 if differing or report["kernels"] > 1 else 0


if __name__ == "__main__":
    sys.exit(main())
