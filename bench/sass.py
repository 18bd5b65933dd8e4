"""Reads machine code, as nvdisasm prints it."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.launches import build_path

PREDICATE = re.compile(r"!?U?P[0-6T]")
REGISTER = re.compile(r"(U?R)(\d+|Z)")
WRITES_PREDICATES_ONLY = re.compile(r".*SETP2?|U?PLOP3|FCHK")
WRITES_NOTHING = {"BAR", "BRA", "BSSY", "BSYNC", "CALL", "EXIT", "NANOSLEEP", "PMTRIG", "RET", "WARPSYNC"}
WRITES_NOTHING |= {"ACQBULK", "PREEXIT"}  # griddepcontrol's wait and launch_dependents
# These run at a quarter of the usual rate or less.
SPECIAL = ("MUFU", "F2F", "F2I", "I2F", "FRND", "POPC", "FLO", "BREV")


def following(register: str, count: int) -> list[str]:
    """The `count` registers from this one on."""
    match = REGISTER.fullmatch(register)
    return [register] if not match or match[2] == "Z" else [f"{match[1]}{int(match[2]) + i}" for i in range(count)]


@dataclass
class Instruction:
    text: str
    guard: str  # "PT" if it has none
    opcode: str
    modifiers: list[str]
    operands: list[str]
    target: int | None = None  # of a branch or a call, as a position in the kernel

    @cached_property
    def access_bytes(self) -> int:
        sizes = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
        return next((sizes[each] for each in self.modifiers if each in sizes), 4)

    @cached_property
    def result_count(self) -> int:
        """How many of the operands are results: predicates, then a register, then its carries."""
        if self.opcode in WRITES_NOTHING:
            return 0
        if self.opcode == "B2R":  # the result of a barrier's vote comes last
            return len(self.operands)
        if self.opcode in ("VOTE", "VOTEU"):
            return len(self.operands) - 1
        leading = 0
        while leading < min(2, len(self.operands)) and PREDICATE.fullmatch(self.operands[leading]):
            leading += 1
        if WRITES_PREDICATES_ONLY.fullmatch(self.opcode):
            return leading
        if leading == len(self.operands) or not REGISTER.fullmatch(self.operands[leading]):
            return leading
        count = leading + 1
        while count < min(3, len(self.operands) - 1) and PREDICATE.fullmatch(self.operands[count]):
            count += 1
        return count

    @cached_property
    def writes(self) -> list[str]:
        """Every register and predicate that it may change. Naming too many is safe."""
        if self.opcode == "R2P":
            return [f"P{i}" for i in range(7) if int(self.operands[-1], 0) >> i & 1]
        is_pair = self.opcode in ("CS2R", "DADD", "DFMA", "DMUL") or "WIDE" in self.modifiers
        is_pair |= self.opcode in ("F2F", "F2I", "I2F") and any(each.endswith("64") for each in self.modifiers)
        words = 4 if "128" in self.modifiers or self.opcode == "LDSM" else 2 if is_pair or "64" in self.modifiers else 1
        return [name for operand in self.operands[: self.result_count] for name in following(operand, words)]

    @cached_property
    def reads(self) -> set[str]:
        return set(re.findall(r"\bR\d+", " ".join(self.operands[self.result_count :])))


def parse(listing: str) -> dict[str, list[Instruction]]:
    """Each kernel's instructions, followed by those of the functions that it calls."""
    kernels = {}
    for name, body in re.findall(r"^\.text\.(\w+):$(.*?)(?=^\s*\.section|\Z)", listing, re.M | re.S):
        code: list[Instruction] = []
        labels = {}
        for line in body.splitlines():
            if label := re.fullmatch(r"\s*(\S+):", line):
                labels[label[1]] = len(code)
            elif match := re.match(r"\s*/\*[0-9a-f]+\*/\s+((?:@(\S+) +)?(\S+) *(.*?)) *;", line):
                opcode, *modifiers = match[3].split(".")
                operands = [each.strip().replace(".reuse", "") for each in match[4].split(",") if each]
                code.append(Instruction(match[1], match[2] or "PT", opcode, modifiers, operands))
        for instruction in code:
            if instruction.opcode in ("BRA", "CALL") and (label := re.search(r"`\((.+)\)", instruction.text)):
                instruction.target = labels[label[1]]
                # ptxas writes some far branches as calls of a plain label.
                instruction.opcode = "BRA" if label[1].startswith(".L") else "CALL"
        kernels[name] = code
    return kernels


def nvdisasm() -> str:
    """$FRIT_NVDISASM, or the one that `make` installs, or a toolkit's."""
    installed = Path(__file__).resolve().parent.parent / ".deps/nvdisasm/nvidia/cu13/bin"
    folders = os.pathsep.join([str(installed), *os.get_exec_path(), "/usr/local/cuda/bin"])
    if found := shutil.which(os.environ.get("FRIT_NVDISASM") or "nvdisasm", path=folders):
        return found
    raise RuntimeError("nvdisasm is missing: run make, or set FRIT_NVDISASM")


def disassemble(cubin: bytes) -> dict[str, list[Instruction]]:
    cached = build_path("bench-cache", hashlib.sha256(cubin).hexdigest() + ".sass")
    if not cached.exists():
        cached.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            binary, listing = Path(folder, "cubin"), Path(folder, "sass")
            binary.write_bytes(cubin)
            command = [nvdisasm(), "-c", str(binary)]
            result = subprocess.run(command, capture_output=True)
            if result.returncode != 0:
                raise RuntimeError(f"nvdisasm failed: {result.stderr.decode()}")
            listing.write_bytes(result.stdout)
            listing.replace(cached)
    return parse(cached.read_text())
