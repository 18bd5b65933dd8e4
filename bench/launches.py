"""Compiled kernels with the launches that run them, and how to get frit's."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bench.suite import Case, Tensor

# A launch's arguments are worked out before memory exists: the nth tensor is taken to start at n << REGION_BITS.
REGION_BITS = 40


def placeholder(index: int) -> int:
    return (index + 1) << REGION_BITS


@dataclass(frozen=True)
class Argument:
    bytes: int
    bits: int
    is_pointer: bool = False


@dataclass(frozen=True)
class Launch:
    name: str
    blocks: int
    threads: int
    arguments: list[Argument]
    registers: int
    local_bytes: int
    shared_bytes: int  # static and dynamic
    dynamic_shared_bytes: int = 0

    def packed(self, addresses: list[int] | None = None) -> bytes:
        """The parameter block, with the tensors at these addresses or else at their placeholders."""
        block = b""
        for argument in self.arguments:
            bits = argument.bits
            if argument.is_pointer and addresses:
                index = (bits >> REGION_BITS) - 1
                bits += addresses[index] - placeholder(index)
            block += bytes(-len(block) % argument.bytes) + (bits % 256**argument.bytes).to_bytes(
                argument.bytes, "little"
            )
        return block


@dataclass(frozen=True)
class Compiled:
    compiler: str
    ptx: str
    cubin: bytes
    tensors: dict[str, Tensor]  # the inputs, then the outputs
    workspace_bytes: int  # its placeholder follows the tensors'
    launches: list[Launch]

    @property
    def least_bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.tensors.values())


def build_path(*parts: str) -> Path:
    """A path in $FRIT_BUILD, or else in the release or the build folder beside this package."""
    root = Path(__file__).resolve().parent.parent
    return Path(os.environ.get("FRIT_BUILD") or (root if (root / "bin").is_dir() else root / "build"), *parts)


def ask_frit(case: Case, **request: object) -> Any:
    request |= {"program": case.program, "inputs": case.words(), "fast": case.fast}
    command = build_path("bin", "bench_plan")
    if not command.exists():
        raise SystemExit(f"{command} is missing: run make, or set FRIT_BUILD")
    result = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{case.label}: {result.stderr.strip() or result.returncode}")
    return json.loads(result.stdout)


@cache
def compile_frit(case: Case, arch: str = "sm_90", *tuning: tuple[str, int]) -> Compiled:
    plan = ask_frit(case, arch=arch, region_bits=REGION_BITS, **dict(tuning))
    launches = [Launch(**k | {"arguments": [Argument(**each) for each in k["arguments"]]}) for k in plan["kernels"]]
    tensors = {each["name"]: Tensor(each["type"], tuple(each["shape"])) for each in plan["tensors"]}
    cubin = bytes.fromhex(plan["cubin"])
    return Compiled(plan["compiler"], plan["ptx"], cubin, tensors, plan["workspace_bytes"], launches)
