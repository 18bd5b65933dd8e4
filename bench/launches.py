"""Compiled kernels with the launches that run them, and how to get frit's."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from bench.graph import Graph
from bench.suite import Case, Tensor
from bench.views import View, split_views

# A launch's arguments are worked out before memory exists: the nth tensor is taken to start at n << REGION_BITS.
REGION_BITS = 40
Config = dict[str, int | str]


def placeholder(index: int) -> int:
    return (index + 1) << REGION_BITS


def placed(pointer: int, addresses: list[int]) -> int:
    index = (pointer >> REGION_BITS) - 1
    return pointer + addresses[index] - placeholder(index)


@dataclass(frozen=True)
class Argument:
    bytes: int
    bits: int
    is_pointer: bool = False


@dataclass(frozen=True)
class TensorMap:
    """Its axes start with the dense one."""

    address: int
    sizes: list[int]
    strides: list[int]  # in bytes
    box: list[int]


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
    cluster_blocks: int = 1
    dependent_launch: bool = False
    tensor_maps: list[TensorMap] = field(default_factory=list)  # the kernel takes these before its arguments

    def packed(self, addresses: list[int] | None = None) -> bytes:
        """The block of the arguments, with the tensors at these addresses or else at their placeholders."""
        block = b""
        for argument in self.arguments:
            bits = placed(argument.bits, addresses) if argument.is_pointer and addresses else argument.bits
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
    graph: Graph | None = None  # what frit's front end made of the program
    views: dict[str, View] = field(default_factory=dict)  # the inputs that are not contiguous
    configs: list[Config] = field(default_factory=list)  # of frit's fusion groups
    neighbours: list[Config] = field(default_factory=list)  # if asked for: changes to the first, the cheapest first

    @property
    def least_bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.tensors.values())


def build_path(*parts: str) -> Path:
    """A path in $FRIT_BUILD, or else in the release or the build folder beside this package."""
    root = Path(__file__).resolve().parent.parent
    return Path(os.environ.get("FRIT_BUILD") or (root if (root / "bin").is_dir() else root / "build"), *parts)


def ask(tool: str, request: dict[str, object], subject: str = "") -> Any:
    """Runs one of the benchmarks' programs, which read and write JSON."""
    command = build_path("bin", tool)
    if not command.exists():
        raise SystemExit(f"{command} is missing: run make, or set FRIT_BUILD")
    result = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    if result.returncode != 0:
        cause = result.stderr.strip() or f"{tool} gave status {result.returncode}"
        raise RuntimeError(f"{subject}: {cause}" if subject else cause)
    return json.loads(result.stdout)


def ask_frit(case: Case, **request: object) -> Any:
    return ask("bench_plan", request | {"program": case.program, "inputs": case.words(), "fast": case.fast}, case.label)


def read_plan(plan: Any) -> Compiled:
    launches = []
    for kernel in plan["kernels"]:
        arguments = [Argument(**each) for each in kernel["arguments"]]
        maps = [TensorMap(**each) for each in kernel["tensor_maps"]]
        launches.append(Launch(**kernel | {"arguments": arguments, "tensor_maps": maps}))
    tensors: dict[str, Tensor] = {}
    for each in plan["tensors"]:  # an output may have an input's name
        tensors[each["name"] + " (output)" * (each["name"] in tensors)] = Tensor(each["type"], tuple(each["shape"]))
    cubin, graph = bytes.fromhex(plan["cubin"]), Graph(plan["graph"])
    compiled = Compiled(plan["compiler"], plan["ptx"], cubin, tensors, plan["workspace_bytes"], launches, graph)
    return replace(compiled, configs=plan["configs"], neighbours=plan["neighbours"])


@cache
def compile_frit(case: Case, arch: str = "sm_90") -> Compiled:
    return read_plan(ask_frit(case, arch=arch, region_bits=REGION_BITS))


def compile_program(program: str, arguments: Sequence[str], fast: bool = False, **options: object) -> Compiled:
    """The arguments are those of `frit run --in`, or views. `options` go to bench_plan."""
    inputs, views = split_views(arguments)
    request = {"program": program, "inputs": inputs, "fast": fast, "arch": "sm_90", "region_bits": REGION_BITS}
    request |= options
    if views:
        request["views"] = {name: asdict(view) for name, view in views.items()}
    return replace(read_plan(ask("bench_plan", request)), views=views)


def read_graph(program: str, arguments: Sequence[str]) -> Graph:
    """It runs only the front end."""
    request = {"program": program, "inputs": split_views(arguments)[0], "fast": False, "graph_only": True}
    return Graph(ask("bench_plan", request, program))
