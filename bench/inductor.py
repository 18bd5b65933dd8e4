"""Small models under torch.compile, with frit and with Inductor: kernels, cold compile times and, on a GPU, speed."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.table import table

BACKENDS = ("frit", "inductor")
TIMED_STEPS = 50


def processor_seconds(work: Callable[[], object]) -> float:
    """With that of child processes, such as Inductor's C++ compiler."""
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def count_kernels(report: Any, manifest: Path) -> int:
    """The launches of a step. The manifest has each program's signature, for which `frit explain` lists its kernels."""
    import tomllib

    signatures = {entry["program"]: entry["signature"] for entry in tomllib.loads(manifest.read_text())["kernel"]}
    total = 0
    for name, text in report.programs.items():
        command = [sys.executable, "-m", "frit", "explain", text, "--json", "--in", *signatures[text]]
        total += report.calls[name] * len(json.loads(subprocess.check_output(command))["kernels"])
    return total


def measure(name: str, backend: str, device: str) -> dict[str, float]:
    """For a forward and a backward pass, in a process that has compiled nothing."""
    import torch
    import torch._inductor.metrics

    import frit.torch
    from bench.models import make_inputs, make_model

    place, report = device if device.startswith("cuda") else "cpu", frit.torch.Report()
    model = make_model(name).to(place)
    inputs = {key: value.to(place) for key, value in make_inputs(name).items()}
    options = {"device": device, "report": report} if backend == "frit" else None
    compiled = torch.compile(model, backend=backend, fullgraph=True, options=options)

    def step(forward: Any = compiled) -> None:
        torch.autograd.grad(forward(**inputs).loss, list(model.parameters()))

    step(model)  # starts cuBLAS and the like, which is no part of a compile
    figures = {"seconds": processor_seconds(step) - processor_seconds(step)}
    if backend == "frit":
        figures["kernels"] = count_kernels(report, Path(os.environ["FRIT_RECORD"]))
    else:
        figures["kernels"] = torch._inductor.metrics.generated_kernel_count
    if place != "cpu":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.device(place):
            start.record()
            for _ in range(TIMED_STEPS):
                step()
            end.record()
            end.synchronize()
        figures["step"] = start.elapsed_time(end) / TIMED_STEPS
    return figures


def measure_cold(name: str, backend: str, device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        files = ("FRIT_CACHE_DIR", "FRIT_RECORD", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        # With no pool of workers, all of Inductor's time is this process's or a finished child's.
        variables = {key: str(Path(folder, key)) for key in files} | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
        command = [sys.executable, "-m", "bench.inductor", name, backend, device]
        printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    return dict(json.loads(printed.splitlines()[-1]))


def compare_with_inductor(names: list[str], device: str) -> int:
    from bench.models import MODELS

    if unknown := [name for name in names if name not in MODELS]:
        print(f"there is no model {unknown[0]!r}; there are {', '.join(MODELS)}", file=sys.stderr)
        return 2
    columns = {"kernels": ("kernels", ".0f"), "seconds": ("compile, s", ".1f")}
    if device.startswith("cuda"):
        columns["step"] = ("a step, ms", ".3f")
    rows = []
    for name in names or MODELS:
        both = [measure_cold(name, backend, device) for backend in BACKENDS]
        rows.append([name, *(format(each[key], form) for key, (_, form) in columns.items() for each in both)])
    print(table(["model", *(cell for title, _ in columns.values() for cell in (title, "Inductor's"))], rows))
    if not device.startswith("cuda"):
        print("frit's figures are for a simulated GPU, and Inductor's for the CPU.")
    return 0


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
