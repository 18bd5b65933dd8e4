"""The figures that stand in for speed where there is no GPU. All are for sm_90, and none is a time."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench import h100, sass
from bench.buffers import buffers
from bench.driver import Device, Loaded
from bench.floor import Floor, time_floor
from bench.launches import Compiled, Launch, compile_frit
from bench.main_path import MainPath, follow
from bench.suite import Case

Compiler = Callable[[Case], Compiled]

SHUFFLES = ("SHFL", "REDUX", "VOTE", "VOTEU", "MATCH")


@dataclass(frozen=True)
class Figures:
    floor: float  # the time floor over the ideal
    bound: str
    kernels: int
    threads: int  # of a block, in the kernel that issues the most
    per_thread: float  # machine instructions, in that kernel
    special: float
    shuffles: float
    barriers: float
    per_byte: float  # thread-instructions of all the kernels, over the fewest bytes that could be moved
    per_element: float
    per_token: float  # warp-instructions
    load_widths: list[int]
    store_widths: list[int]
    registers: int
    local_bytes: int
    kib_in_flight: float  # for each SM
    traffic: float  # bytes moved over the fewest
    bank_conflicts: float  # for each token


def resident_blocks(launch: Launch) -> int:
    """On one SM."""
    return min(h100.blocks_that_fit(launch), math.ceil(launch.blocks / h100.MULTIPROCESSORS))


def main_paths(case: Case, compiled: Compiled) -> list[tuple[Launch, list[sass.Instruction], MainPath]]:
    kernels = sass.disassemble(compiled.cubin)
    cached = {region for region, name in enumerate(compiled.tensors, 1) if name in case.broadcast}
    return [(each, kernels[each.name], follow(kernels[each.name], each, cached)) for each in compiled.launches]


def by_opcode(code: list[sass.Instruction], path: MainPath) -> Counter[str]:
    counts: dict[str, float] = {}
    for instruction, issues in zip(code, path.issues, strict=True):
        counts[instruction.opcode] = counts.get(instruction.opcode, 0) + issues
    return +Counter(counts)


def simulate(device: Device, case: Case, compiled: Compiled, compiler: Compiler) -> tuple[float, float]:
    """The traffic and the bank conflicts, on as few tokens as get the same code and workspace."""
    small, sample, tokens = case, compiled, 64 if case.width <= 8192 else 2
    while tokens < small.tokens:
        fewer = compiler(replace(case, tokens=tokens))
        # Partial sums take as much room for many tokens as for fewer, once every block has work.
        if fewer.cubin == compiled.cubin and fewer.workspace_bytes == compiled.workspace_bytes:
            small, sample = replace(case, tokens=tokens), fewer
        tokens *= 4
    scale = case.tokens / small.tokens
    with buffers(device, small, sample.tensors, sample.workspace_bytes) as addresses:
        device.take_simulated_counters()
        Loaded(device, sample).launch(addresses)
        moved: float = device.simulated_traffic(addresses[-1])
        for address, (name, tensor) in zip(addresses, compiled.tensors.items(), strict=False):
            moved += tensor.bytes if name in case.broadcast else scale * device.simulated_traffic(address)
    return moved / compiled.least_bytes, device.take_simulated_counters()["bank_conflicts"] / small.tokens


def case_floor(case: Case, compiler: Compiler) -> Floor:
    return time_floor(compiler(case), compile_frit(case))


def measure(device: Device, case: Case, compiler: Compiler) -> Figures:
    compiled = compiler(case)
    paths = main_paths(case, compiled)
    issued = [sum(path.issues) * launch.blocks * math.ceil(launch.threads / 32) for launch, _, path in paths]
    launch, code, path = paths[issued.index(max(issued))]
    opcodes = by_opcode(code, path)
    accesses = sorted({access for _, _, each in paths for access in each.accesses}, reverse=True)
    traffic, bank_conflicts = simulate(device, case, compiled, compiler)
    floor = case_floor(case, compiler)
    return Figures(
        floor=round(floor.ratio, 2),
        bound=floor.bound,
        kernels=len(paths),
        threads=launch.threads,
        per_thread=round(sum(path.issues), 1),
        special=round(sum(opcodes[each] for each in sass.SPECIAL), 1),
        shuffles=round(sum(opcodes[each] for each in SHUFFLES), 1),
        barriers=round(opcodes["BAR"], 1),
        per_byte=round(32 * sum(issued) / compiled.least_bytes, 3),
        per_element=round(32 * sum(issued) / (case.tokens * case.width), 3),
        per_token=round(sum(issued) / case.tokens, 1),
        load_widths=[size for kind, size in accesses if kind == "LD"],
        store_widths=[size for kind, size in accesses if kind == "ST"],
        registers=max(each.registers for each in compiled.launches),
        local_bytes=max(each.local_bytes for each in compiled.launches),
        kib_in_flight=round(path.bytes_in_flight * launch.threads * resident_blocks(launch) / 1024, 1),
        traffic=round(traffic, 3),
        bank_conflicts=round(bank_conflicts, 1),
    )


COLUMNS: dict[str, Callable[[Figures], str]] = {
    "bound": lambda f: f.bound,
    "floor/ideal": lambda f: f"{f.floor:.2f}",
    "block": lambda f: f"{f.threads}" + (f" ({f.kernels} kernels)" if f.kernels > 1 else ""),
    "/thread": lambda f: f"{f.per_thread:.0f}",
    "special": lambda f: f"{f.special:.0f}",
    "shuffle": lambda f: f"{f.shuffles:.0f}",
    "barrier": lambda f: f"{f.barriers:.0f}",
    "/byte": lambda f: f"{f.per_byte:.2f}",
    "/element": lambda f: f"{f.per_element:.1f}",
    "/token": lambda f: f"{f.per_token:.0f}",
    "loads": lambda f: ",".join(map(str, f.load_widths)),
    "stores": lambda f: ",".join(map(str, f.store_widths)),
    "regs": lambda f: f"{f.registers}",
    "local": lambda f: f"{f.local_bytes}",
    "KiB/SM": lambda f: f"{f.kib_in_flight:.0f}",
    "bytes": lambda f: f"{f.traffic:.3f}",
    "conflicts": lambda f: f"{f.bank_conflicts:g}",
}


def listing(case: Case, compiled: Compiled) -> str:
    """The disassembly, with how often the mean warp issues each instruction."""
    lines = []
    for launch, code, path in main_paths(case, compiled):
        lines.append(f"{case.label}, {compiled.compiler}: {launch.name}, {launch.blocks} blocks of {launch.threads}")
        for at, (instruction, issues) in enumerate(zip(code, path.issues, strict=True)):
            target = "" if instruction.target is None else f" -> {instruction.target}"
            lines.append(f"{at:5} {f'{issues:.4g}' if issues else '.':>7}  {instruction.text}{target}")
        lines.append(", ".join(f"{opcode} {count:.4g}" for opcode, count in by_opcode(code, path).most_common()))
    return "\n".join(lines)
