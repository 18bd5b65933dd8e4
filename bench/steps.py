"""Turns sm_90 machine code into the steps that the tracer runs; trace/steps.h describes them.

Only what can decide a branch or an address is followed. Any other instruction just makes its results unknown.
"""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.launches import REGION_BITS, Launch
from bench.sass import PREDICATE, Instruction, following

OPS = (
    *("other", "move", "add", "multiply", "shift_left", "shift_right", "shift_right_signed", "bitwise", "logic"),
    *("compare", "select", "permute", "leading_bit", "count_bits", "reverse_bits"),
    *("to_float", "reciprocal", "to_integer", "across_lanes", "shuffle"),
    *("load", "async_load", "store", "shared", "commit", "wait", "branch", "call", "ret", "exit"),
)
FOLDS = ("AND", "OR", "XOR", "SUM", "MIN", "MAX", "MIN.S32", "MAX.S32")
WORD = 1 << 32
PARAMETERS = 0x210  # where they start in constant bank 0
FIRST_MAP, MAP_BYTES = 0x240, 128  # tensor maps come first, on a multiple of 64
FIRST_TABLE_REGION = 1 << 16  # the module's global variables lie here, far past the tensors
FIRST_MAP_REGION = 1 << 17  # a tensor copy is traced as a load from a region that tells which map it has
A, B, C = 0xF0, 0xCC, 0xAA  # the truth tables of three operands
LESS, EQUAL, GREATER, SIGNED = 1, 2, 4, 8
COMPARISONS = {"LT": 1, "EQ": 2, "LE": 3, "GT": 4, "NE": 5, "GE": 6}
PACKED_EXPONENTS = (0x7F807F80, 0x7C007C00)  # of two bf16 and two f16 numbers
MODERATE = "512"  # attention takes a slow path for scores this large, which data are taken not to be
NOWHERE = "nowhere"  # takes the results that are dropped
UNKNOWN = "unknown"
CONSTANTS = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1, "!PT": 0, "!UPT": 0, "SR_CgaCtaId": 0}
CONSTANTS |= {f"SR_{index}.{axis}": 0 for index in ("TID", "CTAID") for axis in "YZ"}
UNFOLLOWED = re.compile(r"BRX|JMP|JMX|UBLK\w+|UTMA(?!LDG)\w+|TEX|TLD|SULD|SUST")

Slot = str | int  # a register's name, or a constant


@dataclass
class Step:
    op: str
    results: Sequence[Slot]
    sources: Sequence[Slot]
    detail: int = 0
    bytes: int = 0
    guard: Slot = "PT"
    is_rare: bool = False


def constant_banks(launch: Launch) -> dict[int, bytes]:
    sizes = struct.pack("<6I", launch.threads, 1, 1, launch.blocks, 1, 1)
    tables = b"".join(struct.pack("<Q", FIRST_TABLE_REGION + i << REGION_BITS) for i in range(64))
    start = FIRST_MAP + MAP_BYTES * len(launch.tensor_maps) if launch.tensor_maps else PARAMETERS
    return {0: sizes.ljust(start, b"\0") + launch.packed(), 4: tables}


def written(instruction: Instruction) -> list[str]:
    """Unlike Instruction.writes, it never names too many, which would lose an address."""
    opcode, modifiers, first = instruction.opcode, instruction.modifiers, instruction.operands[:1]
    if opcode == "LDSM":
        return following(first[0], int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1)
    if opcode in ("F2F", "I2F", "F2I"):
        wide = {"F2F": modifiers[:1] == ["F64"], "I2F": "F64" in modifiers, "F2I": bool({"U64", "S64"} & {*modifiers})}
        return following(first[0], 1 + wide[opcode])
    return first if opcode == "CS2R" and "32" in modifiers else instruction.writes


class Lowering:
    """The steps of one instruction."""

    def __init__(self, instruction: Instruction, banks: dict[int, bytes]) -> None:
        self.instruction, self.banks, self.modifiers = instruction, banks, instruction.modifiers
        self.results = written(instruction)
        self.sources = instruction.operands[instruction.result_count :]
        self.guard: Slot = instruction.guard
        self.steps: list[Step] = []
        if UNFOLLOWED.fullmatch(instruction.opcode):
            raise RuntimeError(f"cannot trace '{instruction.text}'")
        if rule := RULES.get(instruction.opcode.removeprefix("U")):
            rule(self)
        if not self.steps:
            self.finish("other", [])
        # The mark of the slow path that sin and cos take for huge angles.
        self.steps[-1].is_rare |= instruction.opcode == "I2F" and self.modifiers == ["F64", "S64"]

    def finish(self, op: str, sources: Sequence[Slot], detail: int = 0, to: Sequence[Slot] | None = None) -> None:
        results = [NOWHERE if each in CONSTANTS else each for each in (self.results if to is None else to)]
        self.steps.append(Step(op, results, sources, detail, self.instruction.access_bytes, self.guard))

    def value(self, op: str, sources: Sequence[Slot], detail: int = 0, place: int = 0) -> str:
        """A temporary that holds one of the op's results."""
        name = f"T{len(self.steps)}"
        self.steps.append(Step(op, [NOWHERE] * place + [name], sources, detail))
        return name

    def word(self, operand: str, later: int = 0, size: int = 4) -> Slot:
        """With `later`, that word of a wide operand."""
        if operand in CONSTANTS:
            return CONSTANTS[operand]
        if "0x" in operand[:3]:
            return int(operand, 16) >> 32 * later & WORD - 1
        if operand[0] in "!~":
            inner = self.word(operand[1:], later)
            return self.value("logic" if operand[0] == "!" else "bitwise", [inner], 255 - A)
        if operand[0] == "-":
            return self.value("multiply", [self.word(operand[1:]), WORD - 1, 0])
        if constant := re.fullmatch(r"c\[0x(\w)\]\[(0x\w+|U?RZ)\]", operand):
            start = (0 if "RZ" in constant[2] else int(constant[2], 16)) + 4 * later
            found = self.banks.get(int(constant[1], 16), b"")[start : start + size]
            return int.from_bytes(found, "little") if found else UNKNOWN
        if operand == "SR_LANEID":
            return self.value("bitwise", ["SR_TID.X", 31], A & B)
        if operand.endswith(".SIGN"):
            return self.value("compare", [self.word(operand[:-5]), 0], LESS | SIGNED)
        return following(operand, later + 1)[-1]

    def words(self, operands: Sequence[str]) -> list[Slot]:
        return [self.word(each) for each in operands]

    def terms(self, operands: Sequence[str]) -> list[Slot]:
        """Of a sum. A negated word is its complement and 1, which gives the carry that the chip does."""
        found: list[Slot] = []
        for each in operands:
            found += [self.word("~" + each[1:]), 1] if each[0] == "-" and each[1] != "0" else [self.word(each)]
        return [each for each in found if each != 0] or [0]

    def sum(self, terms: list[Slot]) -> None:
        """Two carries are only ever added together, so the first takes both."""
        self.finish("add", terms, to=self.results[:2])
        if len(self.results) == 3:
            self.finish("move", [0], to=self.results[2:])

    def sign(self) -> int:
        return 0 if "U32" in self.modifiers else SIGNED

    def move(self) -> None:
        if self.modifiers and self.modifiers[0] in ("S8", "S16"):
            return
        for later, result in enumerate(self.results):
            self.finish("move", [self.word(self.sources[0], later, min(4, self.instruction.access_bytes))], to=[result])

    def packed_constant(self) -> None:
        """ptxas spreads moves over the pipelines by writing some as -0 * 0 + two halves."""
        halves = self.sources[2:]
        is_constant = self.sources[:2] == ["-RZ", "RZ"] and all(each.lstrip("-")[0].isdigit() for each in halves)
        if is_constant and len(halves) == 2 and self.modifiers in ([], ["MMA"]):
            self.finish("move", [int.from_bytes(struct.pack(">ee", *map(float, halves)), "big")])

    def add(self) -> None:
        if self.modifiers in ([], ["X"]):
            self.sum(self.terms(self.sources))

    def multiply_add(self) -> None:
        if "MOV" in self.modifiers:
            return self.finish("move", self.words(self.sources[2:]))
        factors, addend, carry = self.words(self.sources[:2]), self.sources[2], self.words(self.sources[3:]) or [0]
        if not {"WIDE", "HI"} & {*self.modifiers}:
            return self.finish("multiply", [*factors, self.word(addend), 0, *carry], to=self.results[:1])
        if addend[0] == "-":
            addend, carry = "~" + addend[1:], [1]
        results = self.results if "WIDE" in self.modifiers else [NOWHERE, *self.results]
        self.finish("multiply", [*factors, self.word(addend), self.word(addend, 1), *carry], self.sign() > 0, results)

    def shift_add(self) -> None:
        carries = [each for each in self.sources if PREDICATE.fullmatch(each)]
        first, addend, *above, count = (each for each in self.sources if each not in carries)
        low, high = self.word(first.lstrip("-~")), self.word(above[0].lstrip("-~")) if above else 0
        if "SX32" in self.modifiers:
            high = self.value("shift_right_signed", [0, 31, low], 32, place=1)
        if "HI" in self.modifiers:
            shifted = self.value("shift_left", [low, int(count, 16), high], 32, place=1)
        else:
            shifted = self.value("multiply", [low, 1 << int(count, 16), 0])
        self.sum(self.terms([first[0] + shifted if first[0] in "-~" else shifted, addend, *carries]))

    def funnel_shift(self) -> None:
        low, count, high = self.words(self.sources)
        limit = 64 if {"U64", "S64"} & {*self.modifiers} else 32
        if "W" in self.modifiers:
            count = self.value("bitwise", [count, limit - 1], A & B)
        right = "shift_right_signed" if {"S32", "S64"} & {*self.modifiers} else "shift_right"
        results = [NOWHERE] * ("HI" in self.modifiers) + self.results
        self.finish("shift_left" if "L" in self.modifiers else right, [low, count, high], limit, results)

    def extend(self) -> None:
        spare = self.value("multiply", [self.word(self.sources[1]), WORD - 1, 32, 0])
        top = self.value("shift_left", [self.word(self.sources[0]), spare, 0], 32)
        op = "shift_right_signed" if self.sign() else "shift_right"
        self.finish(op, [0, spare, top], 32, [NOWHERE, *self.results])

    def bitwise(self) -> None:
        words, table = self.words(self.sources[:3]), int(self.sources[3], 16)
        if table == A & B and words[1] in PACKED_EXPONENTS:  # a search for Inf and NaN, whose slow path is left out
            words[0] = 0
        if len(self.results) == 1:
            return self.finish("bitwise", words, table)
        result = self.value("bitwise", words, table)
        self.finish("move", [result], to=self.results[1:])
        self.finish("logic", [result, self.word(self.sources[4])], A | B, self.results[:1])

    def predicates(self, sources: list[Slot], tables: Sequence[int]) -> None:
        if self.results[1] in CONSTANTS:
            return self.finish("logic", sources, tables[0], self.results[:1])
        for result, value in zip(self.results, [self.value("logic", sources, each) for each in tables], strict=True):
            self.finish("move", [value], to=[result])

    def predicate_logic(self) -> None:
        self.predicates(self.words(self.sources[:3]), [int(each, 16) for each in self.sources[3:]])

    def combine(self, holds: Slot, other: str) -> None:
        """What a comparison does with its last predicate."""
        (connective,) = {"AND", "OR", "XOR"} & {*self.modifiers}
        tables = [{"AND": each & B, "OR": each | B, "XOR": each ^ B}[connective] for each in (A, 255 - A)]
        self.predicates([holds, self.word(other)], tables)

    def compare(self) -> None:
        pair, detail = self.words(self.sources[:2]), COMPARISONS[self.modifiers[0]] | self.sign()
        if self.sources[2:] in (["PT"], ["UPT"]) and "AND" in self.modifiers and self.results[1] in CONSTANTS:
            return self.finish("compare", pair, detail, self.results[:1])
        holds = self.value("compare", pair, detail)
        if "EX" in self.modifiers:  # between equal high words, the low ones decide
            holds = self.value("select", [self.word(self.sources[3]), holds, self.value("compare", pair, EQUAL)])
        self.combine(holds, self.sources[2])

    def compare_floats(self) -> None:
        if self.sources[0].startswith("|") and self.sources[1] == MODERATE and self.modifiers[0][:2] in ("LT", "GE"):
            self.combine(int(self.modifiers[0][:2] == "LT"), self.sources[-1])
        elif self.sources[-1] != "PT":
            self.combine(UNKNOWN, self.sources[-1])

    def select(self) -> None:
        self.finish("select", self.words(self.sources))

    def extreme(self) -> None:
        """The least or the greatest of its words. VIADDMNMX adds the first two, and RELU raises the result to 0."""
        if {*self.modifiers} - {"U32", "RELU"}:
            return
        *operands, takes_least = self.sources
        count = 2 if self.instruction.opcode == "VIADDMNMX" else 1
        best = self.value("add", self.terms(operands[:count]))
        for other in self.words(operands[count:]):
            is_less = self.value("compare", [best, other], LESS | self.sign())
            stays = self.value("logic", [is_less, self.word(takes_least)], 255 - (A ^ B))
            best = self.value("select", [best, other, stays])
        if "RELU" in self.modifiers:
            best = self.value("select", [0, best, self.value("compare", [best, 0], LESS | SIGNED)])
        self.finish("move", [best])

    def bit_mask(self) -> None:
        if not self.modifiers:
            start, width = self.words(self.sources)
            ones = self.value("shift_left", [WORD - 1, width, 0], 32, place=1)
            self.finish("shift_left", [ones, start, 0], 32)

    def absolute(self) -> None:
        word = self.word(self.sources[0])
        negated = self.value("multiply", [word, WORD - 1, 0])
        self.finish("select", [negated, word, self.value("compare", [word, 0], LESS | SIGNED)])

    def permute(self) -> None:
        if not self.modifiers:
            self.finish("permute", self.words(self.sources))

    def leading_bit(self) -> None:
        """Of a signed word, the highest that differs from its sign. SH counts from the top. With none, it gives -1."""
        word = self.word(self.sources[0])
        if self.sign():
            word = self.value("bitwise", [word, self.value("shift_right_signed", [0, 31, word], 32, place=1)], A ^ B)
        place = self.value("leading_bit", [word])
        if "SH" in self.modifiers:
            place = self.value("select", [self.value("bitwise", [place, 31], A ^ B), place, word])
        self.finish("move", [place], to=self.results[:1])

    def count_bits(self) -> None:
        self.finish("count_bits", self.words(self.sources))

    def reverse_bits(self) -> None:
        self.finish("reverse_bits", self.words(self.sources))

    def reduce_lanes(self) -> None:
        name = ".".join(self.modifiers) if {"MIN", "MAX"} & {*self.modifiers} else [*self.modifiers, "AND"][0]
        self.finish("across_lanes", self.words(self.sources), FOLDS.index(name))

    def vote(self) -> None:
        """Its results are the ballot, if it has one, and the verdict."""
        bit = self.value("shift_left", [1, self.word("SR_LANEID"), 0], 32)
        in_favour = self.value("select", [bit, 0, self.word(self.sources[0])])
        ballot, voters = (self.value("across_lanes", [each], FOLDS.index("OR")) for each in (in_favour, bit))
        is_unanimous = self.value("compare", [ballot, voters], EQUAL)
        table = {"ANY": A, "ALL": B, "EQ": 255 - A | B}[self.modifiers[0]]
        self.finish("logic", [ballot, is_unanimous], table, self.results[-1:])
        if len(self.results) == 2:
            self.finish("move", [ballot], to=self.results[:1])

    def division_step(self) -> None:
        """The float instructions with which an integer division estimates its divisor's reciprocal."""
        opcode, source = self.instruction.opcode, self.sources[0]
        if opcode == "I2F" and "RP" in self.modifiers and "F64" not in self.modifiers:
            self.finish("to_float", [self.word(source), self.word(source, 1) if "U64" in self.modifiers else 0])
        elif opcode == "MUFU" and self.modifiers == ["RCP"] and source[0] == "R":
            self.finish("reciprocal", [source])
        elif opcode == "F2I" and {*self.modifiers} - {"FTZ", "NTZ"} in ({"U32", "TRUNC"}, {"U64", "TRUNC"}):
            self.finish("to_integer", [source])

    def pack_predicates(self) -> None:
        shift = 8 * int(self.modifiers[0][1]) if self.modifiers else 0
        mask = int(self.sources[2], 16)
        packed = self.value("bitwise", [self.word(self.sources[1]), mask << shift], A & ~B)
        prefix = self.sources[0].removesuffix("R")
        bits = [self.value("select", [1 << i + shift, 0, f"{prefix}{i}"]) for i in range(7) if mask >> i & 1]
        self.finish("add", [packed, *bits])

    def unpack_predicates(self) -> None:
        register, _, byte = self.instruction.operands[1].partition(".B")
        for name in self.results:
            bit = self.value("bitwise", [self.word(register), 1 << int(name[1]) + 8 * int(byte or 0)], A & B)
            self.finish("logic", [bit], A, [name])

    def shuffle(self) -> None:
        mode = ("IDX", "UP", "DOWN", "BFLY").index(self.modifiers[0])
        self.finish("shuffle", self.words(self.sources), mode, self.results[::-1])

    def address_parts(self, operand: str) -> tuple[list[str], int]:
        parts = operand[operand.rindex("[") + 1 : -1].split("+")
        return [each for each in parts if "R" in each], sum(int(each, 16) for each in parts if "R" not in each)

    def global_access(self) -> None:
        opcode = self.instruction.opcode
        registers, offset = self.address_parts([each for each in self.sources if "[" in each][-1])
        lows = [self.word(each.split(".")[0]) for each in registers]
        highs = [0 if each.endswith(".U32") else self.word(each.split(".")[0], 1) for each in registers]
        if len(registers) > 1:
            lows, highs = [self.value("add", lows)], [self.value("add", [*highs, self.value("add", lows, place=1)])]
        if opcode == "LDGSTS":
            self.shared_access()
            if PREDICATE.fullmatch(self.sources[-1]):  # where it is false, zeros are stored
                self.guard = self.value("logic", self.words([self.instruction.guard, self.sources[-1]]), A & B)
        op = {"LD": "load", "LDG": "load", "LDGSTS": "async_load"}.get(opcode, "store")
        self.finish(op, [*lows, *highs], offset, self.results if op == "load" else [])
        if op == "store" and self.results:
            self.finish("other", [])

    def tensor_copy(self) -> None:
        """The map's address is its offset among the parameters, since the trace has those at 0."""
        (register,), offset = self.address_parts(self.sources[1])
        number = self.value("shift_right", [self.value("add", [register, offset]), 7, 0], 32)
        high = self.value("multiply", [number, 1 << REGION_BITS - 32, FIRST_MAP_REGION << REGION_BITS - 32, 0])
        self.finish("load", [0, high], 0, [])

    def succeed(self) -> None:
        """A wait ends at once, and an elected lane stands for its warp."""
        if self.results and PREDICATE.fullmatch(self.results[0]):
            self.finish("move", [1], to=self.results[:1])

    def shared_access(self) -> None:
        registers, offset = self.address_parts(next(each for each in self.sources if "[" in each))
        terms: list[Slot] = [offset % WORD]
        for name, _, scale in (each.partition(".X") for each in registers):
            terms.append(self.value("multiply", [name, int(scale), 0]) if scale else self.word(name))
        is_matrix = self.instruction.opcode in ("LDSM", "STSM")
        matrices = int(self.modifiers[-1]) if is_matrix and self.modifiers[-1] in ("2", "4") else 1
        self.finish("shared", [self.value("add", terms)], 8 * matrices if is_matrix else 32, [])
        self.steps[-1].bytes = 16 if is_matrix else self.instruction.access_bytes
        if self.results:
            self.finish("other", [])

    def local_access(self) -> None:
        """A spill is at a fixed place on the stack. An array there is for slow paths."""
        is_load, size = self.instruction.opcode == "LDL", self.instruction.access_bytes
        registers, offset = self.address_parts(self.sources[0])
        if registers != ["R1"] or size < 4:
            self.finish("other", [])
            self.steps[-1].is_rare = registers != ["R1"]
            return
        for later in range(size // 4):
            place = f"stack{offset + 4 * later}"
            source = place if is_load else self.word(self.sources[1], later)
            self.finish("move", [source], to=self.results[later : later + 1] if is_load else [place])

    def wait(self) -> None:
        if self.instruction.opcode == "LDGDEPBAR":
            self.finish("commit", [])
        elif self.sources[0] == "SB0":
            self.finish("wait", [], int(self.sources[1], 16))

    def control(self) -> None:
        opcode = self.instruction.opcode
        if "DIV" in self.modifiers:  # taken by a warp that has split, which a whole one has not
            return
        conditions = [each for each in self.instruction.operands if PREDICATE.fullmatch(each)]
        if conditions:
            self.guard = self.value("logic", self.words([self.instruction.guard, *conditions]), A & B)
        self.finish("branch" if opcode == "BRA" else opcode.lower(), [], self.instruction.target or 0, [])
        self.steps[-1].is_rare = opcode == "CALL" and self.guard == "PT"


# By opcode, without the U of the uniform datapath's.
RULES: dict[str, Callable[[Lowering], None]] = {
    **dict.fromkeys(("MOV", "LDC", "S2R", "S2UR", "R2UR", "CS2R"), Lowering.move),
    **dict.fromkeys(("IADD3", "VIADD"), Lowering.add),
    **dict.fromkeys(("IMNMX", "VIMNMX", "VIMNMX3", "VIADDMNMX"), Lowering.extreme),
    **dict.fromkeys(("FSETP", "DSETP"), Lowering.compare_floats),
    **dict.fromkeys(("I2F", "MUFU", "F2I"), Lowering.division_step),
    **dict.fromkeys(("P2R", "P2UR"), Lowering.pack_predicates),
    **dict.fromkeys(("LD", "LDG", "LDGSTS", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG"), Lowering.global_access),
    **dict.fromkeys(("LDS", "STS", "ATOMS", "LDSM", "STSM"), Lowering.shared_access),
    **dict.fromkeys(("LDL", "STL"), Lowering.local_access),
    **dict.fromkeys(("LDGDEPBAR", "DEPBAR"), Lowering.wait),
    **dict.fromkeys(("BRA", "CALL", "RET", "EXIT"), Lowering.control),
    **dict.fromkeys(("SYNCS", "ELECT", "SETMAXREG"), Lowering.succeed),
    **dict.fromkeys(("VOTE", "VOTEU"), Lowering.vote),
    "TMALDG": Lowering.tensor_copy,
    "HFMA2": Lowering.packed_constant,
    "IMAD": Lowering.multiply_add,
    "LEA": Lowering.shift_add,
    "SHF": Lowering.funnel_shift,
    "BMSK": Lowering.bit_mask,
    "SGXT": Lowering.extend,
    "LOP3": Lowering.bitwise,
    "PLOP3": Lowering.predicate_logic,
    "ISETP": Lowering.compare,
    "SEL": Lowering.select,
    "IABS": Lowering.absolute,
    "PRMT": Lowering.permute,
    "FLO": Lowering.leading_bit,
    "POPC": Lowering.count_bits,
    "BREV": Lowering.reverse_bits,
    "REDUX": Lowering.reduce_lanes,
    "R2P": Lowering.unpack_predicates,
    "SHFL": Lowering.shuffle,
}


def lower(code: list[Instruction], launch: Launch) -> tuple[dict[str, object], list[Instruction]]:
    """The steps and slots as the tracer reads them, and the instruction that each step comes from."""
    banks = constant_banks(launch)
    lowered = [Lowering(instruction, banks).steps for instruction in code]
    starts = [0]
    for steps in lowered:
        starts.append(starts[-1] + len(steps))
    numbers: dict[Slot, int] = {"SR_TID.X": 0, "SR_CTAID.X": 1}

    def number(slots: Sequence[Slot]) -> list[int]:
        return [numbers.setdefault(each, len(numbers)) for each in slots]

    rows, origins = [], []
    for instruction, steps in zip(code, lowered, strict=True):
        for place, step in enumerate(steps):
            name = str(step.guard).removeprefix("!")
            guard = -1 if step.guard in ("PT", "UPT") else number([CONSTANTS.get(name, name)])[0]
            detail = starts[step.detail] if step.op in ("branch", "call") else int(step.detail)
            flags = place == 0, step.is_rare, number(sorted(instruction.reads) if place == 0 else [])
            slots = number(step.results), number(step.sources)
            rows.append([OPS.index(step.op), guard, name != step.guard, *slots, detail, step.bytes, *flags])
            origins.append(instruction)
    return {"steps": rows, "slots": [each if isinstance(each, int) else None for each in numbers]}, origins
