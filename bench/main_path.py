"""Counts the machine instructions that a launch issues, by following threads through its code.

A branch on sizes or on a thread's position goes the way that it would on a GPU, which gives each loop its trips. At a
branch on data both sides count, unless one of them cannot avoid a call: that one is a slow path, and is left out.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from bench.integers import Thread
from bench.launches import REGION_BITS, Launch
from bench.sass import Instruction, following

END = -1
MAX_STEPS = 2_000_000
SAMPLED_BLOCKS = 3


class Flow:
    """The control flow of one kernel."""

    def __init__(self, code: list[Instruction]) -> None:
        self.code = code
        self.meeting_point = cache(self._meeting_point)
        self.must_call = cache(self._must_call)

    def conditions(self, at: int) -> list[str]:
        instruction = self.code[at]
        if {"DIV", "CONV"} & set(instruction.modifiers):  # whether a warp has split, which a whole one has not
            return ["PT" if "CONV" in instruction.modifiers else "!PT"]
        return [instruction.guard, *(instruction.operands[:-1] if instruction.opcode == "BRA" else [])]

    def successors(self, at: int) -> list[int]:
        instruction = self.code[at]
        if instruction.opcode not in ("BRA", "EXIT", "RET") or self.conditions(at) == ["!PT"]:
            return [at + 1]
        target = END if instruction.target is None else instruction.target
        return [target] if self.conditions(at) == ["PT"] else [at + 1, target]

    def reach(self, start: int, walls: set[int]) -> list[int]:
        """Every position that can follow `start`, nearest first. A wall is reached but not passed."""
        found, seen = [start], {start}
        for at in found:
            fresh = [] if at == END or at in walls else [each for each in self.successors(at) if each not in seen]
            found += fresh
            seen.update(fresh)
        return found

    def _meeting_point(self, branch: int) -> int:
        """The first position that every path from the branch passes."""
        first, second = (self.reach(side, {branch}) for side in self.successors(branch))
        shared = set(second) - {branch}
        return next((at for at in first if at in shared and (at == END or END not in self.reach(branch, {at}))), END)

    def _must_call(self, start: int, stop: int) -> bool:
        calls = {at for at, each in enumerate(self.code) if each.opcode == "CALL" and each.guard == "PT"}
        return stop not in self.reach(start, calls)


@dataclass
class Walk:
    """One thread's way through a kernel."""

    flow: Flow
    cached_regions: set[int]
    visits: Counter[int] = field(default_factory=Counter)
    accesses: set[tuple[str, int]] = field(default_factory=set)
    pending: list[tuple[list[str], int]] = field(default_factory=list)  # loads not yet used: registers and bytes
    most_in_flight: int = 0
    steps: int = 0

    def run(self, thread: Thread, at: int = 0, stop: int = END) -> bool:
        """Returns False if the thread exits."""
        while at != stop:
            instruction = self.flow.code[at]
            self.visits[at] += 1
            self.steps += 1
            if self.steps > MAX_STEPS or instruction.opcode in ("BRX", "JMP", "JMX"):
                raise RuntimeError(f"cannot follow the code past '{instruction.text}'")
            if instruction.opcode not in ("BRA", "CALL", "EXIT", "RET"):
                self.note_access(thread, instruction)
                thread.execute(instruction)
                at += 1
                continue
            truths = [thread.truth(each) for each in self.flow.conditions(at)]
            if False in truths or (None in truths and instruction.opcode != "BRA"):
                at += 1
            elif instruction.target is None:
                return instruction.opcode == "RET"
            elif instruction.opcode == "CALL":
                self.run(thread, instruction.target)
                at += 1
            else:
                at = self.branch_on_data(thread, at) if None in truths else instruction.target
                if at == END:
                    break
        return True

    def branch_on_data(self, thread: Thread, at: int) -> int:
        """Returns where to go on."""
        meeting = self.flow.meeting_point(at)
        sides = self.flow.successors(at)
        if any(at in self.flow.reach(side, {meeting}) for side in sides):
            raise RuntimeError(f"the trips of the loop at '{self.flow.code[at].text}' are not known")
        usual = [side for side in sides if not self.flow.must_call(side, meeting)]
        if len(usual) == 1:
            return usual[0]
        other = Thread(dict(thread.values))
        self.run(thread, sides[0], meeting)
        self.run(other, sides[1], meeting)
        thread.keep_common(other)
        return meeting

    def note_access(self, thread: Thread, instruction: Instruction) -> None:
        # Loads are taken to return in order, so the use of one waits for those before it.
        for position in reversed(range(len(self.pending))):
            if not instruction.reads.isdisjoint(self.pending[position][0]):
                del self.pending[: position + 1]
                break
        if instruction.opcode not in ("LDG", "STG", "LD", "ST") or thread.truth(instruction.guard) is False:
            return
        address = re.search(r"\[(R\d+)\.64", instruction.text)
        high_word = thread.values.get(following(address[1], 2)[1], 0) if address else 0
        if high_word >> (REGION_BITS - 32) in self.cached_regions:
            return
        self.accesses.add((instruction.opcode[:2], instruction.access_bytes))
        if instruction.writes:
            self.pending.append((instruction.writes, instruction.access_bytes))
            self.most_in_flight = max(self.most_in_flight, sum(size for _, size in self.pending))


@dataclass
class MainPath:
    issues: list[float]  # how often the mean warp issues each instruction
    accesses: set[tuple[str, int]]  # ("LD" or "ST", bytes), broadcast operands aside
    bytes_in_flight: float  # the most that the mean thread has asked for and not yet used


def follow(code: list[Instruction], launch: Launch, cached_regions: set[int]) -> MainPath:
    """Follows the first and the last lane of every warp in a few blocks. A warp issues what either lane does."""
    flow, parameters = Flow(code), launch.packed()
    blocks = {(2 * i + 1) * launch.blocks // (2 * SAMPLED_BLOCKS) for i in range(SAMPLED_BLOCKS)}
    warps = [(block, first) for block in blocks for first in range(0, launch.threads, 32)]
    path = MainPath([0] * len(code), set(), 0)
    for block, first in warps:
        visits: Counter[int] = Counter()
        for thread in (first, min(first + 32, launch.threads) - 1):
            walk = Walk(flow, cached_regions)
            walk.run(Thread.start(thread, block, launch.threads, launch.blocks, parameters))
            visits |= walk.visits
            path.accesses |= walk.accesses
            path.bytes_in_flight += walk.most_in_flight / (2 * len(warps))
        for at, count in visits.items():
            path.issues[at] += count / len(warps)
    return path
