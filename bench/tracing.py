"""What a launch does, from a trace of its machine code at its real sizes. The tracer is in trace/."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import astuple, dataclass, field

from bench import h100
from bench.graph import Indices
from bench.launches import REGION_BITS, Launch, TensorMap, ask
from bench.sass import SPECIAL, Instruction
from bench.steps import FIRST_MAP_REGION, lower

WORK = 3_000_000  # the steps to trace of one launch, which take about a tenth of a second


def by_region() -> dict[int, float]:
    return defaultdict(float)


@dataclass
class Section:
    """The totals of a range of blocks that run the same code."""

    blocks: int
    traced_blocks: int
    bytes_in_flight: float  # for each block
    most_instructions: int  # in one block
    most_sectors: int
    instructions: float = 0  # these three count warps
    special: float = 0
    shared_accesses: float = 0
    shared_passes: float = 0
    tensor_flop: float = 0  # as if all were on 16-bit types at the full rate
    local_bytes: float = 0
    guessed_bytes: float = 0  # touched at addresses that depend on data other than indices
    touched: dict[int, float] = field(default_factory=by_region)  # bytes of sectors, each time
    loaded: dict[int, float] = field(default_factory=by_region)  # bytes that miss the L2 cache
    stored: dict[int, float] = field(default_factory=by_region)
    opcodes: Counter[str] = field(default_factory=Counter)


def tensor_shape(instruction: Instruction) -> list[int]:
    """Its rows, columns and depth, which are 0 unless it is for tensor cores."""
    if not instruction.opcode.endswith("MMA"):
        return [0, 0, 0]
    shape = re.fullmatch(r"(16|8)(8)(\d+)|(\d+)x(\d+)x(\d+)", instruction.modifiers[0])
    if not shape:
        raise RuntimeError(f"cannot tell the shape of '{instruction.text}'")
    return [int(each) for each in shape.groups() if each]


def tensor_flop(instruction: Instruction) -> float:
    """One warp's operations, weighted by how much slower than 16-bit wgmma the instruction is."""
    m, n, k = tensor_shape(instruction)
    by_type = {"H": 2 if "TF32" in instruction.modifiers else 1, "D": 16}.get(instruction.opcode[0], 0.5)
    return 2 * m * n * k * by_type * (1 / 4 if instruction.opcode.endswith("GMMA") else 1 / h100.MMA_SYNC_SHARE)


def add_copies(section: Section, launch: Launch, tensor_map: TensorMap, count: float) -> None:
    """The boxes are not followed. Each byte is taken to miss the cache once, and every stage to be in flight."""
    region, element_bytes = tensor_map.address >> REGION_BITS, tensor_map.strides[0]
    section.touched[region] += count * element_bytes * math.prod(map(min, tensor_map.box, tensor_map.sizes))
    share = element_bytes * math.prod(tensor_map.sizes) * section.blocks / launch.blocks
    section.loaded[region] = max(section.loaded[region], min(section.touched[region], share))
    section.bytes_in_flight = launch.dynamic_shared_bytes


def trace(code: list[Instruction], launch: Launch, indices: dict[int, Indices], work: int = WORK) -> list[Section]:
    """`indices` has the regions that hold subscripts or lengths. A region is a tensor's place, counted from 1."""
    request, origins = lower(code, launch)
    request |= {"blocks": launch.blocks, "threads": launch.threads, "region_bits": REGION_BITS, "work": work}
    request["indices"] = [[region, *astuple(each)] for region, each in indices.items()]
    request["resident_blocks"] = h100.MULTIPROCESSORS * h100.blocks_that_fit(launch)
    request["cache_bytes"] = h100.USABLE_L2_BYTES
    sections = []
    for found in ask("bench_trace", request, launch.name):
        steps = found.pop("steps")
        section = Section(**found)
        for at, issues, sectors, guessed, missed, passes, region in steps:
            instruction = origins[at]
            if at == 0 or origins[at - 1] is not instruction:
                section.instructions += issues
                section.opcodes[instruction.opcode] += round(issues)
                section.special += issues * (instruction.opcode in SPECIAL)
                section.tensor_flop += issues * tensor_flop(instruction)
                section.local_bytes += issues * 32 * instruction.access_bytes * (instruction.opcode in ("LDL", "STL"))
            section.shared_accesses += issues * (passes > 0)
            section.shared_passes += passes
            if sectors and instruction.opcode == "UTMALDG":
                add_copies(section, launch, launch.tensor_maps[region - FIRST_MAP_REGION], issues)
            elif sectors:
                moved = section.loaded if instruction.opcode.startswith("LD") else section.stored
                moved[region] += missed * h100.SECTOR_BYTES
                section.touched[region] += sectors * h100.SECTOR_BYTES
                section.guessed_bytes += guessed * h100.SECTOR_BYTES
        sections.append(section)
    return sections
