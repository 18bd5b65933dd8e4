"""A time floor with what it was made from, as JSON and as text."""

from collections import Counter
from typing import Any

from bench import h100
from bench.floor import Floor, Kernel
from bench.tracing import Section

OPCODES_SHOWN = 12


def describe_section(section: Section, kernel: Kernel, round_trips: float) -> dict[str, Any]:
    warps = section.blocks * -(-kernel.launch.threads // 32)
    common = Counter(section.opcodes).most_common(OPCODES_SHOWN)
    return {
        "blocks": section.blocks,
        "traced_blocks": section.traced_blocks,
        "instructions_a_warp": round(section.instructions / warps, 1),
        "special_a_warp": round(section.special / warps, 1),
        "shared_accesses_a_warp": round(section.shared_accesses / warps, 1),
        "shared_passes_a_warp": round(section.shared_passes / warps, 1),
        "opcodes_a_warp": {opcode: round(count / warps, 1) for opcode, count in common},
        "bytes_in_flight_a_block": round(section.bytes_in_flight),
        "round_trips_a_block": round(round_trips, 2),
        "local_traffic_bytes": round(section.local_bytes),
        "guessed_bytes": round(section.guessed_bytes),
    }


def describe_kernel(kernel: Kernel, names: list[str]) -> dict[str, Any]:
    launch = kernel.launch
    tensors = {
        names[region - 1] if 0 < region <= len(names) else f"table {region}": {
            "touched": round(touched),
            "loaded": round(kernel.loaded.get(region, 0)),
            "stored": round(kernel.stored.get(region, 0)),
        }
        for region, touched in sorted(kernel.touched.items())
    }
    return {
        "name": launch.name,
        "floor_us": kernel.microseconds,
        "bound": kernel.bound,
        "bounds_us": kernel.bounds,
        "issue_us": {name: cycles / h100.CYCLES_PER_US for name, cycles in kernel.cycles.items()},
        "blocks": launch.blocks,
        "threads": launch.threads,
        "registers": launch.registers,
        "shared_bytes": launch.shared_bytes,
        "local_bytes": launch.local_bytes,
        "resident_blocks": kernel.resident,
        "bytes": tensors,
        "sections": [describe_section(s, kernel, n) for s, n in zip(kernel.sections, kernel.round_trips, strict=True)],
    }


def describe(floor: Floor) -> dict[str, Any]:
    ideal = floor.ideal
    return {
        "floor_us": floor.microseconds,
        "ideal_us": ideal.microseconds(),
        "bound": floor.bound,
        "doubts": floor.doubts(),
        "ideal_with_rereads_us": ideal.microseconds(with_rereads=True),
        "read_bytes": {floor.names[place]: round(size) for place, size in sorted(ideal.read.items())},
        "written_bytes": {floor.names[place]: round(size) for place, size in sorted(ideal.written.items())},
        "reread_bytes": round(ideal.reread_bytes),
        "product_us": ideal.product_us,
        "kernels": [describe_kernel(kernel, floor.names) for kernel in floor.kernels],
    }


def megabytes(size: float) -> str:
    return f"{size / 1e6:.{1 if size >= 1e7 else 3}f} MB"


def listed(figures: dict[str, float], form: str = ".2f") -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in figures.items())


def kernel_lines(kernel: dict[str, Any]) -> list[str]:
    lines = [
        "{name}: at least {floor_us:.2f} us, bound by {bound}".format_map(kernel),
        "  {blocks} blocks of {threads} threads, {resident_blocks} resident; {registers} registers, "
        "{shared_bytes} bytes shared, {local_bytes} local".format_map(kernel),
        f"  bounds, us: {listed(kernel['bounds_us'])}",
        f"  issue, us: {listed(kernel['issue_us'])}",
    ]
    for name, sizes in kernel["bytes"].items():
        lines.append(f"  {name}: " + ", ".join(f"{verb} {megabytes(size)}" for verb, size in sizes.items() if size))
    for section in kernel["sections"]:
        in_flight = section["bytes_in_flight_a_block"] * min(section["blocks"], kernel["resident_blocks"])
        lines += [
            "  {blocks} blocks ({traced_blocks} traced): ".format_map(section)
            + f"{in_flight / h100.MULTIPROCESSORS / 1024:.1f} KiB in flight a multiprocessor",
            "    a warp: {instructions_a_warp} instructions, {special_a_warp} special, {shared_passes_a_warp} passes "
            "for {shared_accesses_a_warp} shared accesses".format_map(section),
            f"    {listed(section['opcodes_a_warp'], 'g')}",
        ]
        if section["local_traffic_bytes"]:
            lines.append(f"    {megabytes(section['local_traffic_bytes'])} to and from local memory")
        if section["guessed_bytes"]:
            lines.append(
                f"    {megabytes(section['guessed_bytes'])} touched at addresses guessed, as data decides them"
            )
    return lines


def report(floor: Floor) -> str:
    found, ideal = describe(floor), floor.ideal
    lines = [
        f"Floor {floor.microseconds:.2f} us, ideal {ideal.microseconds():.2f} us: {floor.ratio:.3f} times, "
        f"bound by {floor.bound}. These are lower bounds for an H100, not times.",
        f"The ideal reads {megabytes(sum(ideal.read.values()))} and writes {megabytes(sum(ideal.written.values()))}"
        + (f", and its products take {ideal.product_us:.2f} us." if ideal.product_us else "."),
    ]
    if ideal.reread_bytes:
        lines.append(
            f"With a second read of rows too long for the chip, it is {found['ideal_with_rereads_us']:.2f} us."
        )
    lines += [f"In doubt: {each}." for each in found["doubts"]]
    for kernel in found["kernels"]:
        lines += ["", *kernel_lines(kernel)]
    return "\n".join(lines)
