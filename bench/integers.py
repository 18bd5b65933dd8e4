"""The integer instructions that decide a kernel's branches and addresses, run for one thread.

Whatever comes from memory, from another thread or from an instruction that is not here is unknown.
"""

import operator
import re
import struct
from collections.abc import Callable, Sequence

from bench.sass import PREDICATE, Instruction, following

WORD = 1 << 32
PARAMETERS = 0x210  # where they start in constant bank 0, on sm_90
CONSTANTS = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1}
COMPARISONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
CONNECTIVES = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def signed(word: int) -> int:
    return (word + WORD // 2) % WORD - WORD // 2


def look_up(table: int, a: int, b: int, c: int) -> int:
    """A bitwise function of three words, given by its truth table."""
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result % WORD


class Thread:
    def __init__(self, values: dict[str, int]) -> None:
        self.values = values  # the registers, predicates and constants that are known

    @staticmethod
    def start(thread: int, block: int, threads: int, blocks: int, parameters: bytes) -> "Thread":
        values = CONSTANTS | {"SR_TID.X": thread, "SR_LANEID": thread % 32, "SR_CTAID.X": block}
        values |= {"c[0x0][0x0]": threads, "c[0x0][RZ]": threads, "c[0x0][0xc]": blocks}
        for offset in range(0, len(parameters), 4):
            values[f"c[0x0][{PARAMETERS + offset:#x}]"] = int.from_bytes(parameters[offset : offset + 4], "little")
        return Thread(values)

    def word(self, operand: str) -> int:
        """Raises KeyError if it is unknown. A negated word keeps the carry out of its complement."""
        if operand in self.values:
            return self.values[operand]
        if "0x" in operand[:3]:
            return int(operand, 16) % WORD
        if operand[0] in "!~-":
            return {"!": 1, "~": WORD - 1, "-": WORD}[operand[0]] - self.word(operand[1:])
        raise KeyError(operand)

    def pair(self, operand: str) -> int:
        constant = re.fullmatch(r"c\[0x0\]\[(0x\w+)\]", operand)
        high = f"c[0x0][{int(constant[1], 16) + 4:#x}]" if constant else following(operand, 2)[-1]
        if high == operand and not operand.endswith("RZ"):
            raise KeyError(operand)
        return self.word(operand) + self.word(high) * WORD

    def truth(self, predicate: str) -> bool | None:
        value = self.values.get(predicate.lstrip("!"))
        return None if value is None else bool(value) != predicate.startswith("!")

    def keep_common(self, other: "Thread") -> None:
        self.values = {name: value for name, value in self.values.items() if other.values.get(name) == value}

    def execute(self, instruction: Instruction) -> None:
        runs = self.truth(instruction.guard)
        if runs is False:
            return
        results: Sequence[int] = ()
        operation = OPERATIONS.get(instruction.opcode.removeprefix("U"))
        if runs and operation:
            try:
                results = operation(self, instruction.modifiers, instruction.operands[instruction.result_count :])
            except KeyError:
                results = ()
        names = instruction.writes
        if instruction.opcode.endswith("LOP3") and results and len(names) == 2 and "R" in names[1]:
            results = (results[0] != 0, results[0])
        elif instruction.opcode.endswith("IADD3") and results and len(names) == 3:
            results = (results[0], results[1] > 0, results[1] > 1)
        for position, name in enumerate(names):
            if name in CONSTANTS:
                continue
            if position < len(results):
                self.values[name] = results[position] % WORD
            else:
                self.values.pop(name, None)


def move(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    if not modifiers:
        return (thread.word(sources[0]),)
    return divmod(thread.pair(sources[0]), WORD)[::-1] if modifiers == ["64"] else ()


def packed_constant(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    """ptxas spreads moves over the pipelines by writing some as -0 * 0 + two halves."""
    if modifiers not in ([], ["MMA"]) or sources[:2] != ["-RZ", "RZ"] or len(sources) != 4:
        return ()
    if not all(each.lstrip("-")[0].isdigit() for each in sources[2:]):
        return ()
    return (int.from_bytes(struct.pack(">ee", *map(float, sources[2:])), "big"),)


def add(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    return divmod(sum(map(thread.word, sources)), WORD)[::-1] if modifiers in ([], ["X"]) else ()


def multiply_add(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    a, b = (thread.word(each) if "U32" in modifiers else signed(thread.word(each)) for each in sources[:2])
    carry = sum(map(thread.word, sources[3:]))
    if "WIDE" in modifiers or "HI" in modifiers:
        high, low = divmod(a * b + thread.pair(sources[2]) + carry, WORD)
        return (low, high) if "WIDE" in modifiers else (high,)
    return (a * b + thread.word(sources[2]) + carry,)


def shift_add(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    if sources[0][0] in "-~":
        return ()
    carry = sum(thread.word(each) for each in sources if PREDICATE.fullmatch(each))
    low, addend, *high, count = (thread.word(each) for each in sources if not PREDICATE.fullmatch(each))
    shifted = (signed(low) if "SX32" in modifiers else low + sum(high) * WORD) << count
    return divmod((shifted >> 32 if "HI" in modifiers else shifted) % WORD + addend + carry, WORD)[::-1]


def funnel_shift(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    low, count, high = map(thread.word, sources)
    limit = 64 if "U64" in modifiers or "S64" in modifiers else 32
    count = count % limit if "W" in modifiers else min(count, limit)
    both = low + (signed(high) if "S32" in modifiers or "S64" in modifiers else high) * WORD
    shifted = both << count if "L" in modifiers else both >> count
    return (shifted >> 32 if "HI" in modifiers else shifted,)


def logic(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    a, b, c, table = map(thread.word, sources[:4])
    return (look_up(table, a, b, c),) if sources[4] in ("!PT", "!UPT") else ()


def predicate_logic(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    if not all(PREDICATE.fullmatch(each) for each in sources[:3]):
        return ()
    a, b, c, *tables = map(thread.word, sources)
    return [look_up(table, a, b, c) & 1 for table in tables]


def compare(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    a, b = (thread.word(each) if "U32" in modifiers else signed(thread.word(each)) for each in sources[:2])
    holds = COMPARISONS[modifiers[0]](a, b)
    if "EX" in modifiers and a == b:  # the low words decide
        holds = thread.word(sources[3])
    connective = next(CONNECTIVES[each] for each in modifiers if each in CONNECTIVES)
    return connective(holds, thread.word(sources[2])), connective(not holds, thread.word(sources[2]))


def select(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    return (thread.word(sources[0] if thread.word(sources[2]) else sources[1]),)


def extreme(thread: Thread, modifiers: list[str], sources: list[str]) -> Sequence[int]:
    """The lesser or the greater of the last word and the sum of the others."""
    if modifiers not in ([], ["U32"]):
        return ()
    *terms, other, takes_least = map(thread.word, sources)
    words = [each % WORD if modifiers else signed(each) for each in (sum(terms), other)]
    return (min(words) if takes_least else max(words),)


OPERATIONS: dict[str, Callable[[Thread, list[str], list[str]], Sequence[int]]] = {
    **dict.fromkeys(("MOV", "LDC", "S2R", "S2UR", "R2UR"), move),
    **dict.fromkeys(("IADD3", "VIADD"), add),
    **dict.fromkeys(("IMNMX", "VIMNMX", "VIADDMNMX"), extreme),
    "CS2R": lambda thread, modifiers, sources: (0, 0) if sources == ["SRZ"] else (),
    "HFMA2": packed_constant,
    "IMAD": multiply_add,
    "LEA": shift_add,
    "SHF": funnel_shift,
    "LOP3": logic,
    "PLOP3": predicate_logic,
    "ISETP": compare,
    "SEL": select,
}
