"""The instruction counter, on listings short enough to count by hand."""

import unittest

from bench import sass
from bench.integers import Thread
from bench.launches import Argument, Launch, placeholder
from bench.main_path import MainPath, follow


def assemble(text: str) -> list[sass.Instruction]:
    lines = (each.strip() for each in text.replace("|", "\n").splitlines() if each.strip())
    return sass.parse(".text.k:\n" + "\n".join(s if s.endswith(":") else f"  /*0000*/  {s} ;" for s in lines))["k"]


def walk(text: str, *arguments: Argument, threads: int = 32, cached: tuple[int, ...] = ()) -> MainPath:
    return follow(assemble(text), Launch("k", 1, threads, list(arguments), 32, 0, 0), set(cached))


ON_DATA = "LDG.E R0, desc[UR4][R2.64] | ISETP.GT.AND P0, PT, R0, RZ, PT |"


class MainPathTest(unittest.TestCase):
    def test_a_loop_counts_once_for_each_trip(self):
        loop = """MOV R0, RZ
            .L_x_0: | VIADD R0, R0, 0x8 | ISETP.GE.AND P0, PT, R0, c[0x0][0x210], PT | @!P0 BRA `(.L_x_0)
            EXIT"""
        self.assertEqual(walk(loop, Argument(4, 41)).issues, [1, 6, 6, 6, 1])

    def test_a_loop_on_data_is_an_error(self):
        with self.assertRaisesRegex(RuntimeError, "trips of the loop"):
            walk(f".L_x_0: | {ON_DATA} @P0 BRA `(.L_x_0) | EXIT")

    def test_both_sides_of_a_branch_on_data_count(self):
        text = f"{ON_DATA} @P0 BRA `(.L_x_0) | NOP | BRA `(.L_x_1) | .L_x_0: | NOP | .L_x_1: | EXIT"
        self.assertEqual(walk(text).issues, [1] * 7)

    def test_a_value_that_the_sides_disagree_on_is_unknown(self):
        text = f"""{ON_DATA} MOV R1, RZ | @P0 BRA `(.L_x_0) | MOV R1, 0x1
            .L_x_0: | ISETP.NE.AND P1, PT, R1, RZ, PT | @P1 EXIT | @!P1 EXIT | EXIT"""
        self.assertEqual(walk(text).issues, [1] * 9)

    def test_only_a_side_that_must_call_is_left_out(self):
        slow = "| .L_x_0: | EXIT | $slow: | RET.REL.NODEC R4 `(k)"
        self.assertEqual(walk(f"{ON_DATA} @P0 BRA `(.L_x_0) | CALL.REL `($slow) {slow}").issues, [1, 1, 1, 0, 1, 0])
        nested = f"{ON_DATA} @P0 BRA `(.L_x_0) | NOP | @P1 BRA `(.L_x_0) | CALL.REL `($slow) {slow}"
        self.assertEqual(walk(nested).issues, [1, 1, 1, 1, 1, 0, 1, 0])
        self.assertEqual(walk(f"CALL.REL `($slow) {slow}").issues, [1, 1, 1])

    def test_a_warp_issues_what_any_followed_lane_does(self):
        text = "S2R R0, SR_TID.X | ISETP.NE.AND P0, PT, R0, RZ, PT | @P0 EXIT | NOP | EXIT"
        self.assertEqual(walk(text, threads=128).issues, [1, 1, 1, 0.25, 0.25])

    def test_loads_are_in_flight_until_used_and_broadcast_ones_are_not_counted(self):
        text = """LDC.64 R2, c[0x0][0x210] | LDC.64 R4, c[0x0][0x218]
            LDG.E.128 R8, desc[UR4][R2.64] | LDG.E.64 R12, desc[UR4][R2.64+0x10] | LDG.E R14, desc[UR4][R4.64]
            FADD R0, R11, R11 | LDG.E.64 R16, desc[UR4][R2.64+0x20] | STG.E.U16 desc[UR4][R2.64], R0 | EXIT"""
        path = walk(text, Argument(8, placeholder(0)), Argument(8, placeholder(1)), cached=(2,))
        self.assertEqual(path.bytes_in_flight, 24)
        self.assertEqual(path.accesses, {("LD", 16), ("LD", 8), ("ST", 2)})

    def test_integer_instructions(self):
        start = "MOV R0, -0x5 | MOV R1, 0x3 |"
        for text, expected in {
            "IADD3 R2, P0, R0, 0x7, RZ | IADD3.X R3, R1, RZ, RZ, P0, !PT": {"R2": 2, "R3": 4},
            "IADD3 R2, P0, R1, -RZ, RZ | IADD3.X R3, R1, ~RZ, RZ, P0, !PT": {"R2": 3, "R3": 3},
            "IMAD.WIDE R2, R0, R1, RZ": {"R2": 2**32 - 15, "R3": 2**32 - 1},
            "IMAD.HI.U32 R2, R0, R1, RZ": {"R2": 2},
            "LEA R2, P0, R0, 0x20, 0x2 | LEA.HI.X R3, R0, RZ, R1, 0x2, P0": {"R2": 12, "R3": 16},
            "SHF.R.S32.HI R2, RZ, 0x1, R0 | SHF.L.U32 R3, R1, 0x4, RZ": {"R2": 2**32 - 3, "R3": 48},
            "LOP3.LUT P0, R2, R0, 0x6, RZ, 0xc0, !PT": {"R2": 2, "P0": 1},
            "ISETP.LT.AND P0, PT, R0, R1, PT | ISETP.LT.U32.AND P1, PT, R0, R1, PT": {"P0": 1, "P1": 0},
            "VIMNMX R2, R0, R1, PT | VIMNMX.U32 R3, R0, R1, PT": {"R2": 2**32 - 5, "R3": 3},
            "HFMA2.MMA R2, -RZ, RZ, 1, 1.78813934326171875e-07": {"R2": 0x3C000003},
            "SHFL.BFLY PT, R1, R0, 0x1, 0x1f": {"R0": 2**32 - 5, "R1": None},
            "@P3 MOV R1, RZ | @!PT MOV R0, RZ": {"R0": 2**32 - 5, "R1": None},
        }.items():
            thread = Thread.start(0, 0, 32, 1, b"")
            for instruction in assemble(start + text):
                thread.execute(instruction)
            self.assertEqual({name: thread.values.get(name) for name in expected}, expected, text)
