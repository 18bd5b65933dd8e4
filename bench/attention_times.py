"""Checks and times attention, beside each of PyTorch's fused back ends and, for decoding, a copy."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.launches import Compiled
from bench.peers import Timer
from bench.table import table
from bench.workloads import Tensors, Workload, WrongResultError, compile_chosen

# PyTorch's other back end stores the scores, which at these sizes take up to 34 GB.
BACK_ENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
TOLERANCE = 8e-3  # each rounding to bf16 gives 1.7e-3, and a gradient passes several
FORWARD_TARGET = 600  # TFLOP/s
DECODE_TARGET = 0.9  # of a copy's rate
PAGE, GROUP, DECODE_WIDTH = 16, 4, 128  # keys in a page; heads that share keys; a head's size

BACKWARD = "dq, dk, dv = vjp(y, (q, k, v), dy)\nreturn y, dq, dk, dv"
PAGED = """def pages(cache):
    return swapaxes(cache[table].reshape(len(q), -1, cache.shape[2], cache.shape[3]), 1, 2)
k = pages(k_cache)
seen = arange(k.shape[2]) < length[:, None, None, None]
y = scaled_dot_product_attention(q, k, pages(v_cache), attn_mask=seen, enable_gqa=True)"""


@dataclass(frozen=True)
class Prefill(Workload):
    is_causal: bool

    def arranged(self, inputs: Tensors) -> Tensors:
        return inputs

    def attend(self, q: Tensor, k: Tensor, v: Tensor, dy: Tensor | None = None) -> Tensors:
        q, k, v = (each.detach().requires_grad_(dy is not None) for each in (q, k, v))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)
        gradients = () if dy is None else torch.autograd.grad(y, (q, k, v), dy)
        return dict(zip(("y", "dq", "dk", "dv"), (y.detach(), *gradients), strict=False))

    def expected(self, **inputs: Tensor) -> Tensors:
        return self.attend(**inputs)

    def flop(self, inputs: Tensors) -> float:
        """As FlashAttention counts: 2 products forward and 5 backward, and half of each under a causal mask."""
        products = 7 if "dy" in inputs else 2
        return products * 2 * int(inputs["q"].numel() * inputs["k"].shape[2]) / (1 + self.is_causal)

    def rates(self, timer: Timer, sets: list[Tensors], time: float) -> list[str]:
        rate = self.flop(sets[0]) / time / 1e6
        return [f"{rate:.0f}", "", "" if "dy" in sets[0] else verdict(timer, rate >= FORWARD_TARGET)]


@dataclass(frozen=True)
class Decode(Workload):
    is_ragged: bool

    def random_inputs(self, compiled: Compiled, place: str) -> Tensors:
        batch, pages = compiled.tensors["table"].shape
        pool = torch.randperm(batch * pages, dtype=torch.int32, device=place).reshape(batch, pages)
        longest = pages * PAGE
        lengths = torch.randint(1 if self.is_ragged else longest, longest + 1, (batch,), device=place)
        return super().random_inputs(compiled, place) | {"table": pool, "length": lengths.int()}

    def arranged(self, inputs: Tensors) -> Tensors:
        """PyTorch has no paged cache, so its keys are gathered beforehand. It gets a mask only if it needs one."""
        k, v = (inputs[name][inputs["table"]].flatten(1, 2).transpose(1, 2) for name in ("k_cache", "v_cache"))
        seen = torch.arange(k.shape[2], device=k.device) < inputs["length"][:, None, None, None]
        return {"q": inputs["q"], "k": k, "v": v} | ({"seen": seen} if self.is_ragged else {})

    def attend(self, q: Tensor, k: Tensor, v: Tensor, seen: Tensor | None = None) -> Tensors:
        """The heads of a group are given as one head's queries, which every back end takes."""
        y = F.scaled_dot_product_attention(q.reshape(*k.shape[:2], GROUP, -1), k, v, seen)
        return {"y": y.reshape(q.shape)}

    def expected(self, **inputs: Tensor) -> Tensors:
        return self.attend(**self.arranged(inputs))

    @staticmethod
    def bytes_in_use(inputs: Tensors) -> int:
        return 2 * int(inputs["length"].sum() * inputs["k_cache"][0, 0].nbytes + inputs["q"].nbytes)

    def rates(self, timer: Timer, sets: list[Tensors], time: float) -> list[str]:
        share = timer.stopwatch.time_copy(sum(map(self.bytes_in_use, sets)) // len(sets)) / time
        return ["", f"{share:.0%}", verdict(timer, share >= DECODE_TARGET)]


def verdict(timer: Timer, is_met: bool) -> str:
    return "" if timer.device.is_simulated else "met" if is_met else "MISSED"


def prefill(batch: int, heads: int, length: int, width: int, is_causal: bool, is_backward: bool) -> Prefill:
    name = f"{'backward' if is_backward else 'forward'} {'causal' if is_causal else 'plain'} {width}, {length}"
    program = f"y = scaled_dot_product_attention(q, k, v, is_causal={is_causal})\n{BACKWARD * is_backward}"
    inputs = ["q", "k", "v", "dy"][: 3 + is_backward]
    return Prefill(name, program, " ".join(f"{x}=bf16[{batch},{heads},{length},{width}]" for x in inputs), is_causal)


def decode(batch: int, heads: int, length: int, is_ragged: bool) -> Decode:
    cache = f"bf16[{batch * length // PAGE},{PAGE},{heads},{DECODE_WIDTH}]"
    arguments = f"q=bf16[{batch},{heads * GROUP},1,{DECODE_WIDTH}] k_cache={cache} v_cache={cache}"
    arguments += f" table=i32[{batch},{length // PAGE}] length=i32[{batch}]"
    return Decode(f"decode {batch} x {'up to ' * is_ragged}{length}", PAGED, arguments, is_ragged)


def workloads(is_dry_run: bool) -> Iterator[Prefill | Decode]:
    """The sizes are those of FlashAttention-3's benchmark: 16,384 tokens in all, of a model that is 2,048 wide."""
    for is_backward, is_causal, width in product((False, True), (False, True), (64, 128, 256)):
        if is_dry_run:
            yield prefill(1, 2, 80, width, is_causal, is_backward)
            continue
        for length in (4096,) if is_backward else (1024, 4096, 16384):
            yield prefill(16384 // length, 2048 // width, length, width, is_causal, is_backward)
    sizes = [(2, 2, 80), (1, 2, 160)] if is_dry_run else [(64, 8, 4096), (8, 8, 8192), (1, 8, 262144)]
    yield from (decode(*size, is_ragged=False) for size in sizes)
    yield decode(*sizes[0], is_ragged=True)


def time_back_ends(timer: Timer, attend: Callable[..., Tensors], sets: list[Tensors]) -> dict[str, float]:
    """Of those that take these arguments."""
    times = {}
    for name, back_end in BACK_ENDS.items():
        with sdpa_kernel(back_end), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a refusal comes with a warning for each other back end
            try:
                attend(**sets[0])
            except RuntimeError:
                continue
            times[name] = timer.time_function(attend, sets)
    return times


def measure(timer: Timer, work: Prefill | Decode, compiled: Compiled) -> list[str]:
    sets = work.input_sets(timer, compiled)
    time = work.time_frit(timer, compiled, sets, TOLERANCE)
    peers = time_back_ends(timer, work.attend, [work.arranged(each) for each in sets])
    theirs = [f"{peers[name]:.1f}" if name in peers else "" for name in BACK_ENDS]
    lead = f"{min(peers.values()) / time:.0%}" if peers else ""
    return [f"{time:.1f}", *theirs, lead, *work.rates(timer, sets, time)]


def time_attention(device_name: str, patterns: list[str]) -> int:
    """It fails for a wrong result, and not for a missed target."""
    timer = Timer(device_name)
    is_dry_run = timer.device.is_simulated
    rows, faults = [], []
    print(f"{timer.device.model}{': a dry run, whose figures mean nothing' * is_dry_run}")
    print(f"The targets are {FORWARD_TARGET} TFLOP/s forward, and {DECODE_TARGET:.0%} of a copy's rate when decoding.")
    try:
        for work, compiled in compile_chosen(workloads(is_dry_run), patterns, timer.device.arch):
            try:
                rows.append([work.name, *measure(timer, work, compiled)])
            except WrongResultError as error:
                faults.append(str(error))
    finally:  # a kernel's fault ends the run, but not what came before it
        header = ["attention", "frit, us", *BACK_ENDS, "of the fastest", "frit's TFLOP/s", "of a copy", "target"]
        print(table(header, rows), *faults, sep="\n")
    return 1 if faults else 0
