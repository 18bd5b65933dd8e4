"""Small models under torch.compile, with frit and with Inductor: kernels, cold compile times and, on a GPU, speed."""

import fcntl
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from bench.table import table

TIMED_STEPS = 15
# Of all the gradients as one vector, beside eager's. In bf16 a router sends a few tokens to other experts.
GREATEST_ERROR = 0.1


def processor_seconds(work: Callable[[], object]) -> float:
    """With that of child processes, such as Inductor's C++ compiler."""
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def busy_microseconds(kernels: list[Any]) -> float:
    """Kernels that are launched dependently overlap, so their times cannot just be added."""
    total = reached = 0.0
    for start, end in sorted((each.time_range.start, each.time_range.end) for each in kernels):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def profile(step: Callable[[], object]) -> list[Any]:
    """The kernels, copies and fills that a step queues on the GPU."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    return [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]


def time_on_gpu(step: Callable[[], object]) -> dict[str, float]:
    import torch

    times = []
    # The processes compile side by side, and take turns to be timed.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(TIMED_STEPS):
            start = time.perf_counter()
            step()
            torch.cuda.synchronize()
            times.append(1000 * (time.perf_counter() - start))
        profiles = [profile(step) for _ in range(3)]
    busy = statistics.median(map(busy_microseconds, profiles)) / 1000
    return {"kernels": len(profiles[-1]), "busy": busy, "step": statistics.median(times)}


def measure(name: str, backend: str, device: str) -> dict[str, float]:
    """For a forward and a backward pass, in a process that has compiled nothing."""
    import torch
    import torch._inductor.metrics

    import frit.torch
    from bench.models import make_inputs, make_model

    on_gpu = device.startswith("cuda")
    with torch.device(device if on_gpu else "cpu"):
        model = make_model(name, wide=on_gpu)
    inputs = make_inputs(model, *((8, 512) if on_gpu else (2, 8)))
    if on_gpu:
        torch.cuda.set_device(model.device)
    options = {"device": device} if backend == "frit" else None
    compiled = torch.compile(model, backend=backend, fullgraph=True, options=options, disable=backend == "eager")

    def step(forward: Any = compiled) -> Any:
        return torch.autograd.grad(forward(**inputs).loss, list(model.parameters()))

    def gradients(forward: Any) -> Any:
        return torch.cat([each.flatten() for each in step(forward)]).float()

    expected = gradients(model)  # which also starts cuBLAS and the like, no part of a compile
    figures = {"seconds": processor_seconds(step) - processor_seconds(step)}
    before = frit.counters().launches
    figures["error"] = ((gradients(compiled) - expected).norm() / expected.norm()).item()
    if not figures["error"] < GREATEST_ERROR:
        raise SystemExit(f"with {backend}, the gradients of {name} are off by {figures['error']:.3f} of their norm")
    figures["kernels"] = frit.counters().launches - before + torch._inductor.metrics.generated_kernel_count
    return figures | time_on_gpu(step) if on_gpu else figures


def measure_cold(name: str, backend: str, device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        caches = ("FRIT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        # With no pool of workers, all of Inductor's time is this process's or a finished child's.
        variables = {key: str(Path(folder, key)) for key in caches} | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
        command = [sys.executable, "-m", "bench.inductor", name, backend, device]
        printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    return dict(json.loads(printed.splitlines()[-1]))


def compare_with_inductor(names: list[str], device: str) -> int:
    from bench.models import MODELS

    if unknown := [name for name in names if name not in MODELS]:
        print(f"there is no model {unknown[0]!r}; there are {', '.join(MODELS)}", file=sys.stderr)
        return 2
    on_gpu = device.startswith("cuda")
    columns = {"kernels": ("kernels", ".0f"), "seconds": ("cold compile, s", ".1f")}
    if on_gpu:
        columns |= {"busy": ("GPU busy, ms", ".2f"), "step": ("a step, ms", ".2f")}
    runs = list(product(names or MODELS, ["frit", "inductor", *(["eager"] if on_gpu else [])]))
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 1, 1)) as pool:
        results = pool.map(lambda run: measure_cold(run[0], run[1], device), runs)
        cells = [[format(figures[key], form) for key, (_, form) in columns.items()] for figures in results]
    rows = [[*run, *row] for run, row in zip(runs, cells, strict=True)]
    print(table(["model", "back end", *(title for title, _ in columns.values())], rows, text_columns=2))
    if not on_gpu:
        print("frit's figures are for a simulated GPU, and Inductor's for the CPU. Neither counts PyTorch's kernels.")
    return 0


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
