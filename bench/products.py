"""The main loop of a tiled matrix product, counted from its machine code."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench import sass
from bench.buffers import buffers
from bench.driver import Device, Loaded
from bench.launches import Compiled
from bench.suite import Case
from bench.tracing import tensor_shape

PROXY_FENCE = "fence.proxy.async.shared::cta;\n"


@dataclass(frozen=True)
class Loop:
    instructions: int  # in one trip
    tensor_instructions: int
    per_multiplies: float  # warp-instructions for each 2,048 multiplies, which is one 16 x 8 x 16 instruction's work
    registers: int
    local_bytes: int
    bank_conflicts: int  # of one block, in the second half of its trips


def multiplies(instruction: sass.Instruction) -> int:
    """One warp's. Four share a wgmma."""
    return math.prod(tensor_shape(instruction)) // (4 if instruction.opcode.endswith("GMMA") else 1)


def main_loop(code: list[sass.Instruction]) -> list[sass.Instruction]:
    """Of the loops that multiply the most, the shortest."""
    loops = [
        code[each.target : at + 1] for at, each in enumerate(code) if each.target is not None and each.target <= at
    ]
    return max(loops, key=lambda loop: (sum(map(multiplies, loop)), -len(loop)))


def with_proxy_fences(ptx: str) -> str:
    """Triton before 3.9 leaves out some that the manual asks for, and so the simulator does."""
    return re.sub(r"(?=wgmma\.fence|@%p\d+ cp\.async\.bulk\.tensor\.\dd\.shared)", PROXY_FENCE, ptx)


def conflicts_in_first_block(case: Case, compiled: Compiled, arch: str) -> int:
    device = Device(f"sim:{arch}")
    launches = [replace(launch, blocks=launch.cluster_blocks) for launch in compiled.launches]
    ptx = compiled.ptx if launches[0].tensor_maps else with_proxy_fences(compiled.ptx)
    first = replace(compiled, launches=launches, ptx=ptx)
    with buffers(device, case, first.tensors, first.workspace_bytes) as addresses:
        device.take_simulated_counters()
        Loaded(device, first).launch(addresses)
        return device.take_simulated_counters()["bank_conflicts"]


def measure_loop(case: Case, arch: str, compiler: Callable[[Case, str], Compiled]) -> Loop:
    compiled = compiler(case, arch)
    (launch,) = compiled.launches
    loop = main_loop(sass.disassemble(compiled.cubin)[launch.name])
    work = [count for count in map(multiplies, loop) if count]
    if not work:
        raise RuntimeError(f"{case.label} has no tensor-core instruction in a loop on {arch}")
    half = replace(case, width=case.width // 2)
    conflicts = [conflicts_in_first_block(each, compiler(each, arch), arch) for each in (half, case)]
    return Loop(
        instructions=len(loop),
        tensor_instructions=len(work),
        per_multiplies=round(2048 * len(loop) / sum(work), 2),
        registers=launch.registers,
        local_bytes=launch.local_bytes,
        bank_conflicts=conflicts[1] - conflicts[0],
    )
