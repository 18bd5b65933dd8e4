#!/usr/bin/env python3
"""Times top-k, sampling, scans and sorts on a GPU, beside eager PyTorch, and prints the table of docs/ordering.md.

Each side is captured in a CUDA graph, so neither pays for Python. Small inputs stay in the L2 cache.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch

import frit

CALLS = 4


def sample_in_torch(x: torch.Tensor, top_k: int | None) -> torch.Tensor:
    values, places = x.topk(top_k) if top_k else x.sort(descending=True)
    p = (values / 0.8).softmax(-1)
    p = p * (p.cumsum(-1) - p < 0.9)
    return places.gather(1, (p / torch.empty_like(p).exponential_()).argmax(-1, keepdim=True))


VOCABULARY = 151936
BATCHES = [(1, VOCABULARY), (256, VOCABULARY)]
# A program, its like in PyTorch, and the shapes of x.
CASES: list[tuple[str, Callable[[torch.Tensor], object], list[tuple[int, int]]]] = [
    ("topk(x, 50)", lambda x: x.topk(50), [(1, VOCABULARY), (2048, 131072)]),
    ("topk(x, 1024)", lambda x: x.topk(1024), [(2048, 131072)]),
    ("sample(x, 0.5, 0.8, 50, 0.9)", partial(sample_in_torch, top_k=50), BATCHES),
    ("sample(x, 0.5, 0.8, k, 0.9)", partial(sample_in_torch, top_k=50), BATCHES),
    ("sample(x, 0.5, 0.8, top_p=0.9)", partial(sample_in_torch, top_k=None), BATCHES),
    ("cumsum(x, 1)", lambda x: x.cumsum(1), [(16384, 4096), (1, 2**28)]),
    ("cumsum(x, 0)", lambda x: x.cumsum(0), [(16384, 4096)]),
    ("argsort(x)", lambda x: x.argsort(stable=True), [(4096, 4096), (1, VOCABULARY), (64, VOCABULARY), (1, 2**24)]),
]


def microseconds(call: Callable[[], object]) -> float:
    """The best of three."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS):
            call()
    times = []
    for _ in range(3):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / CALLS)
    return float(min(times))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU, and a PyTorch that can use it")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Program | `x`, in `f32` | frit, µs | PyTorch, µs |\n|---|---|---|---|")
    for text, theirs, shapes in CASES:
        program = frit.compile(text)
        for shape in shapes:
            x = 3 * torch.randn(shape, device="cuda")
            ours = partial(program, x=x, k=50) if ", k," in text else partial(program, x=x)
            times = microseconds(ours), microseconds(partial(theirs, x))
            print(f"| `{text}` | {list(shape)} | {times[0]:,.0f} | {times[1]:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
