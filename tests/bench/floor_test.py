"""The time floor, on machine code short enough to work out by hand."""

import random
import unittest
from functools import reduce
from operator import and_, or_, xor

from bench.floor import Kernel
from bench.graph import Indices
from bench.launches import Argument, Launch, placeholder
from bench.tracing import WORK, trace
from main_path_test import assemble

X, Y = 1, 2  # regions
# R0 is the thread, R21 the block and R20 their place in the grid. R2 points to x and R4 to y.
START = """S2R R0, SR_TID.X | S2R R21, SR_CTAID.X | IMAD R20, R21, c[0x0][0x0], R0
    LDC.64 R2, c[0x0][0x210] | LDC.64 R4, c[0x0][0x218] |"""
LOAD, STORE = "LDG.E.128 R8, desc[UR4][R6.64] |", "STG.E.128 desc[UR4][R6.64], R8 |"
COPY = f"IMAD.WIDE R6, R20, 0x10, R2 | {LOAD} IMAD.WIDE R6, R20, 0x10, R4 | {STORE}"
ON_DATA = "LDG.E R12, desc[UR4][R2.64] | FSETP.GT.AND P0, PT, R12, RZ, PT |"


def kernel(text, blocks=1, threads=32, *, offset=0, indices=None, cached=None, registers=32, work=WORK):
    arguments = [Argument(8, placeholder(0) + offset), Argument(8, placeholder(1))]
    launch = Launch("k", blocks, threads, arguments, registers, 0, 0)
    return Kernel(launch, trace(assemble(f"{START} {text} | EXIT"), launch, indices or {}, work), cached or {}, {})


def issued(text, **options):
    """By all the warps, START and the EXIT aside."""
    found = kernel(text, **options)
    return sum(each.instructions for each in found.sections) - 6 * found.launch.blocks * found.launch.threads // 32


def loop(body, trips, name="0"):
    return f"""MOV R3{name}, RZ | .L_x_{name}: | {body} | VIADD R3{name}, R3{name}, 0x1
        ISETP.LT.AND P5, PT, R3{name}, {trips:#x}, PT | @P5 BRA `(.L_x_{name}) |"""


class BoundsTest(unittest.TestCase):
    def near(self, found, expected, share=1e-6):
        self.assertAlmostEqual(found, expected, delta=share * expected)

    def test_a_copy_has_each_bound_as_defined(self):
        blocks = 132 * 4000
        found = kernel(COPY, blocks, 256)
        moved = 2 * blocks * 256 * 16
        self.assertLess(found.sections[0].traced_blocks, blocks / 10)
        self.near(found.bounds["memory"], moved / 3e6)
        self.near(found.bounds["latency"], moved / 3e6)  # 2,048 threads have 16 bytes each in flight
        self.near(found.bounds["one multiprocessor"], moved / 132 / 64 / 1755)
        self.near(found.bounds["issue"], 4000 * 8 * 10 / 4 / 1755)
        self.assertEqual((found.bounds["tensor cores"], found.bound), (0, "memory"))
        self.near(found.microseconds, 2 + moved / 3e6)

    def test_latency_follows_the_loads_in_flight(self):
        def slowdown(text, **options):
            found = kernel(text, 132 * 64, 256, **options)
            return found.bounds["latency"] / found.bounds["memory"]

        self.near(slowdown(COPY, registers=128), 4)
        first, second = f"IMAD.WIDE R6, R20, 0x10, R2 | {LOAD}", "LDG.E.128 R12, desc[UR4][R6.64+0x4000000] |"
        use = "FADD R16, R8, R8 |"
        self.near(slowdown(first + second + use, registers=128), 2)
        self.near(slowdown(first + use + second, registers=128), 4)
        broadcast = "IMAD.WIDE R22, R0, 0x10, R4 | LDG.E.128 R12, desc[UR4][R22.64] |"
        self.near(slowdown(first + broadcast + use, registers=128), 4, 0.01)
        self.assertEqual(slowdown(f"IMAD.WIDE R6, R20, 0x10, R4 | {STORE}"), 0)

    def test_asynchronous_copies_are_in_flight_until_their_group_is_waited_for(self):
        copy = """IMAD R7, R30, 0x20, R0 | IMAD.WIDE R6, R7, 0x10, R2 | SHF.L.U32 R8, R0, 0x4, RZ
            LDGSTS.E.BYPASS.128 [R8], desc[UR4][R6.64] | LDGDEPBAR | DEPBAR.LE SB0, 0x2"""
        (section,) = kernel(loop(copy, 50)).sections
        self.assertEqual((section.bytes_in_flight, section.shared_passes), (3 * 512, 50 * 4))

    def test_sectors_count_whole_and_once(self):
        words = "IMAD.WIDE R6, R20, {:#x}, R2 | LDG.E R8, desc[UR4][R6.64]"
        spread = kernel(words.format(64), 1000)
        self.near(spread.loaded[X], 32000 * 32)
        shifted = kernel(words.format(4), 1000, offset=4)
        self.near(shifted.touched[X], 1000 * 5 * 32)
        self.near(shifted.loaded[X], 4001 * 32)

    def test_an_update_in_place_is_read_and_written(self):
        found = kernel(f"IMAD.WIDE R6, R20, 0x10, R2 | {LOAD} {STORE} {LOAD}", 100)
        self.assertEqual((round(found.loaded[X]), round(found.stored[X])), (51200, 51200))

    def test_a_row_read_twice_is_free_only_if_all_the_resident_rows_fit_the_cache(self):
        def reads(trips):
            def row(name):
                place = f"IMAD R7, R21, {trips:#x}, R3{name} | IMAD R7, R7, 0x400, R0 | IMAD.WIDE R6, R7, 0x10, R2"
                return loop(f"{place} | {LOAD}", trips, name)

            return kernel(row("0") + row("1"), 2640, 1024).loaded[X] / (2640 * trips * 16384)

        self.near(reads(2), 1, 0.01)  # 264 rows of 32 KiB
        self.near(reads(16), 2, 0.01)  # of 256 KiB

    def test_an_operand_that_distant_blocks_share_is_free_only_if_it_fits_the_cache(self):
        def loaded(size):
            place = f"LOP3.LUT R7, R20, {size // 16 - 1:#x}, RZ, 0xc0, !PT | IMAD.WIDE R6, R7, 0x10, R2"
            return kernel(f"{place} | {LOAD}", 1 << 17, 256).loaded[X]

        self.near(loaded(1 << 23), 1 << 23, 0.03)
        self.near(loaded(1 << 25), 1 << 29, 0.03)

    def test_what_an_earlier_kernel_left_in_the_cache_is_free(self):
        found = kernel(COPY, 100, cached={X: 51200})
        self.assertEqual((round(found.moved), round(found.bounds["latency"], 6)), (51200, 0))
        self.near(kernel(COPY, 100).leaves_cached({X: 1000})[X], 52200)
        self.assertEqual(kernel(COPY, 100_000).leaves_cached({X: 1000}), {})
        subtotal = f"IMAD.WIDE R6, R20, 0x10, R2 | {LOAD} IMAD.WIDE R6, R21, 0x20, R4 | {STORE}"
        self.near(kernel(subtotal, 100_000).leaves_cached({})[Y], 3.2e6 * 25 / 54.4)

    def test_a_small_section_of_long_blocks_is_found(self):
        text = f"""ISETP.GE.AND P0, PT, R21, 0x30d43, PT | @P0 BRA `(.L_x_1)
            ISETP.LT.AND P0, PT, R21, 0x30d40, PT | @P0 BRA `(.L_x_2)
            {loop(f"IMAD R7, R30, 0x20, R0 | IMAD.WIDE R6, R7, 0x10, R2 | {LOAD}", 30000)} EXIT
            .L_x_1: | {COPY} EXIT | .L_x_2: | {COPY}"""
        found = kernel(text, 400_000, work=300_000)
        self.assertEqual([each.blocks for each in found.sections], [200_000, 3, 199_997])
        self.near(found.bounds["one multiprocessor"], 30000 * 512 / 64 / 1755)

    def test_blocks_of_uneven_work_are_sampled_widely(self):
        for period in (16, 64, 512):
            text = f"""LOP3.LUT R7, R21, {period - 1:#x}, RZ, 0xc0, !PT
                .L_x_0: | VIADD R7, R7, 0xffffffff | ISETP.GE.AND P0, PT, R7, RZ, PT | @P0 BRA `(.L_x_0)"""
            self.near(issued(text, blocks=4096, work=40 * period), 4096 * (1 + 3 * (period + 1) / 2), 0.03)

    def test_the_busiest_multiprocessor_has_whole_blocks(self):
        times = [kernel(COPY, blocks).bounds["issue"] for blocks in (1, 132, 133)]
        self.assertEqual([round(each * 4 * 1755, 6) for each in times], [10, 10, 20])

    def test_indices_are_distinct_and_in_range(self):
        lookup = f"""IMAD.WIDE R6, R21, 0x8, R4 | LDG.E.64 R10, desc[UR4][R6.64]
            ISETP.GE.U32.AND P0, PT, R10, 0x1388, PT | ISETP.GE.U32.AND.EX P0, PT, R11, RZ, PT, P0 | @P0 EXIT
            IMAD R7, R10, 0x20, R0 | IMAD.WIDE R6, R7, 0x10, R2 | {LOAD}"""
        found = kernel(lookup, 5000, indices={Y: Indices(8, 5000)})
        self.near(found.loaded[X], 5000 * 512)
        self.assertEqual(found.sections[0].guessed_bytes, 0)
        self.near(kernel(lookup, 5000).sections[0].guessed_bytes, 5000 * 512)

    def test_a_length_decides_which_steps_a_ballot_keeps(self):
        text = f"""LDG.E R10, desc[UR4][R4.64] | ISETP.LT.AND P0, PT, R0, R10, PT | VOTE.ANY R13, PT, P0
            .L_x_0: | BREV R12, R13 | FLO.U32.SH R12, R12 | IMAD R7, R12, 0x20, R0 | IMAD.WIDE R6, R7, 0x10, R2 | {LOAD}
            VIADD R12, R13, 0xffffffff | LOP3.LUT P1, R13, R13, R12, RZ, 0xc0, !PT | @P1 BRA `(.L_x_0)"""
        self.near(kernel(text, indices={Y: Indices(4, 21, same=20)}).loaded[X], 20 * 512)

    def test_a_mask_on_data_is_taken_as_true_but_a_bound_still_holds(self):
        text = f"{ON_DATA} ISETP.LT.AND P1, PT, R0, 0x8, P0 | IMAD.WIDE R6, R0, 0x10, R4 | @P1 {STORE}"
        self.assertEqual(kernel(text).touched[Y], 128)

    def test_shared_memory_passes(self):
        for access, stride, passes in [
            *(("LDS R8, [R6]", stride, passes) for stride, passes in ((0, 1), (4, 1), (8, 2), (128, 32), (132, 1))),
            *(("STS.128 [R6+0x10], R8", stride, passes) for stride, passes in ((16, 4), (32, 8))),
            ("LDS.U8 R8, [R6]", 1, 1),
            ("LDSM.16.M88.4 R8, [R6]", 128, 32),
            ("LDSM.16.M88.2 R8, [R6]", 144, 2),
        ]:
            found = kernel(f"IMAD R6, R0, {stride:#x}, RZ | {access}")
            self.assertEqual(found.cycles["shared memory"], passes, (access, stride))

    def test_special_functions_and_tensor_cores(self):
        self.near(kernel(loop("MUFU.EX2 R8, R8 | " * 8, 100)).bounds["issue"], 800 * 32 / 16 / 1755)
        for instruction, flop in {
            "HMMA.16816.F32.BF16 R8, R12, R16, R8": 4096 / 0.63,
            "IMMA.16832.S8.S8 R8, R12.ROW, R16.COL, R8": 4096 / 0.63,
            "HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24": 2 * 16 * 256 * 16,
        }.items():
            self.near(kernel(loop(instruction, 100), 1, 128).bounds["tensor cores"], 400 * flop / (989e6 / 132))


class ControlTest(unittest.TestCase):
    def test_a_warp_that_splits_issues_both_sides_and_meets_again(self):
        text = """ISETP.LT.AND P0, PT, R0, 0x5, PT | @P0 BRA `(.L_x_0) | NOP | BRA `(.L_x_1)
            .L_x_0: | NOP | .L_x_1: | NOP"""
        self.assertEqual(issued(text, threads=64), 6 + 5)

    def test_a_loop_runs_until_its_last_lane_leaves(self):
        text = ".L_x_0: | VIADD R0, R0, 0x4 | ISETP.LT.AND P0, PT, R0, 0x28, PT | @P0 BRA `(.L_x_0) | NOP"
        self.assertEqual(issued(text), 3 * 10 + 1)

    def test_branches_on_data(self):
        both = f"{ON_DATA} @P0 BRA `(.L_x_0) | NOP | BRA `(.L_x_1) | .L_x_0: | NOP | .L_x_1: | NOP"
        self.assertEqual(issued(both), 7)
        self.assertEqual(issued(f".L_x_0: | {ON_DATA} @P0 BRA `(.L_x_0)"), 3)
        slow = "CALL.REL `($slow) | .L_x_0: | EXIT | $slow: | NOP | RET.REL.NODEC R4 `(k)"
        self.assertEqual(issued(f"{ON_DATA} @P0 BRA `(.L_x_0) | {slow}"), 3)
        self.assertEqual(issued(slow), 3)

    def test_pairs_of_16_bit_floats_are_taken_to_be_finite(self):
        test = """LDS R8, [RZ] | LOP3.LUT R8, R8, {:#x}, RZ, 0xc0, !PT | VIADD R8, R8, 0x800080
            LOP3.LUT P0, RZ, R8, 0x80008000, RZ, 0xc0, !PT | @!P0 BRA `(.L_x_0) | NOP | .L_x_0:"""
        self.assertEqual([issued(test.format(mask)) for mask in (0x7F807F80, 0x7FFF7FFF)], [5, 6])

    def test_an_indirect_branch_is_refused(self):
        with self.assertRaisesRegex(RuntimeError, "cannot trace 'BRX R2"):
            kernel("BRX R2 -0x10")


class IntegerTest(unittest.TestCase):
    def check(self, text, expected):
        """Runs it, then an instruction that only a wrong or an unknown R10 reaches."""
        test = f"ISETP.EQ.AND P6, PT, R10, {expected % 2**32:#x}, PT | @P6 EXIT | YIELD"
        self.assertNotIn("YIELD", kernel(f"{text} | {test}").sections[0].opcodes, text)

    def test_instructions_against_python(self):
        draw = random.Random(0)
        for _ in range(2):
            a, b, c = -draw.randrange(1, 2**31), draw.randrange(1, 2**31), draw.randrange(2**31, 2**32)
            u = a % 2**32
            for text, expected in {
                "IADD3 R9, P0, P1, R6, R7, R8 | IADD3.X R10, RZ, RZ, RZ, P0, P1": u + b + c >> 32,
                "IADD3 R9, P0, R7, -R6, RZ | IADD3.X R10, R8, ~RZ, RZ, P0, !PT": (c << 32) + b - u >> 32,
                "IMAD.WIDE R9, R6, R7, R7": a * b + b + (c << 32) >> 32,
                "IMAD.HI.U32 R10, R6, R8, RZ": u * c >> 32,
                "IMAD R10, R6, R7, -R8": a * b - c,
                "LEA R9, P0, R6, R8, 0x3 | LEA.HI.X.SX32 R10, R6, R7, 0x3, P0": (a << 3) + c + (b << 32) >> 32,
                "LEA R10, -R7, R6, 0x2": a - 4 * b,
                "SHF.R.S32.HI R10, RZ, 0x5, R6": a >> 5,
                "SHF.R.U64 R10, R6, 0x24, R8": c >> 4,
                "SHF.L.U64.HI R10, R6, 0x4, R7": (b << 32) + u >> 28,
                "LOP3.LUT R10, R6, R7, R8, 0x78, !PT": a ^ b & c,
                "VIADDMNMX R10, R6, 0x1, R7, PT": a + 1,
                "VIMNMX.U32 R10, R6, R7, !PT": u,
                "VIMNMX.RELU R10, R6, R7, PT": 0,
                "MOV R9, 0x3 | BMSK R10, R9, 0x4": 0b1111000,
                "IABS R10, R6": -a,
                "PRMT R10, R6, 0x5410, R7": u & 0xFFFF | b << 16,
                "SGXT.U32 R10, R6, 0x9": a & 511,
                "FLO.U32 R10, R7": b.bit_length() - 1,
                "FLO R10, R6": (~a).bit_length() - 1,
                "FLO.U32.SH R10, R7": 32 - b.bit_length(),
                "FLO.U32.SH R10, RZ": -1,
                "BREV R10, R7": int(f"{b:032b}"[::-1], 2),
                "R2UR UR4, R8 | UPOPC UR5, UR4 | MOV R10, UR5": c.bit_count(),
                "ISETP.LT.AND P2, PT, R6, R7, PT | P2R R9, PR, RZ, 0x4 | SHF.R.U32.HI R9, RZ, 0x1, R9 "
                "| R2P PR, R9, 0x2 | SEL R10, R7, R8, P1": b,
                "SHFL.IDX PT, R10, R0, 0x7, 0x1f": 7,
                "STL.64 [R1+0x8], R6 | LDL R10, [R1+0xc]": b,
            }.items():
                self.check(f"MOV R6, {a:#x} | MOV R7, {b:#x} | MOV R8, {c:#x} | {text}", expected)

    def test_votes(self):
        for below, verdicts in {0: ["EQ"], 5: ["ANY"], 32: ["ANY", "ALL", "EQ"]}.items():
            test = f"ISETP.LT.AND P1, PT, R0, {below:#x}, PT"
            self.check(f"{test} | VOTE.ANY R10, PT, P1", 2**below - 1)
            self.check(f"{test} | VOTEU.ANY UR4, UPT, !P1 | MOV R10, UR4", -(2**below))
            for mode in ("ANY", "ALL", "EQ"):
                self.check(f"{test} | VOTE.{mode} P0, P1 | SEL R10, RZ, 0x1, !P0", int(mode in verdicts))
        self.check("ISETP.LT.AND P1, PT, R0, 0x3, PT | @P1 EXIT | VOTE.ANY R10, PT, PT", -8)

    def test_reductions_over_lanes(self):
        values = [(lane * 0x0A000003 + 0x40) % 2**32 | 0x100 for lane in range(32)]
        signed = [each - (each >> 31 << 32) for each in values]
        start = "IMAD R6, R0, 0xa000003, RZ | VIADD R6, R6, 0x40 | LOP3.LUT R6, R6, 0x100, RZ, 0xfc, !PT"
        folds = {
            "": reduce(and_, values),
            ".OR": reduce(or_, values),
            ".XOR": reduce(xor, values),
            ".SUM.S32": sum(signed),
        }
        folds |= {".MIN": min(values), ".MAX": max(values), ".MIN.S32": min(signed), ".MAX.S32": max(signed)}
        for modifiers, expected in folds.items():
            self.check(f"{start} | REDUX{modifiers} UR4, R6 | MOV R10, UR4", expected)

    def test_one_lane_of_data_makes_a_vote_unknown(self):
        vote = "ISETP.EQ.AND P1, PT, R0, 0x7, P0 | VOTE.ANY R10, PT, P1"
        for guess in (0, 1 << 7):
            with self.assertRaises(AssertionError):
                self.check(f"{ON_DATA} {vote}", guess)

    def test_a_wrong_value_is_noticed(self):
        with self.assertRaises(AssertionError):
            self.check("MOV R10, 0x1", 2)

    def test_division_as_ptxas_writes_it(self):
        divide = """I2F.U32.RP R8, R7 | MUFU.RCP R8, R8 | VIADD R8, R8, 0xffffffe | F2I.FTZ.U32.TRUNC.NTZ R9, R8
            MOV R8, RZ | IMAD.MOV R11, RZ, RZ, -R9 | IMAD R11, R11, R7, RZ | IMAD.HI.U32 R9, R9, R11, R8
            IMAD.HI.U32 R10, R9, R6, RZ | IMAD.MOV R11, RZ, RZ, -R10 | IMAD R6, R7, R11, R6"""
        correct = "| ISETP.GE.U32.AND P0, PT, R6, R7, PT | @P0 IADD3 R6, R6, -R7, RZ | @P0 VIADD R10, R10, 0x1"
        for a, b in ((4_000_000_000, 3), (123_456_789, 50257), (2**31, 2**24 + 1), (6, 7)):
            self.check(f"MOV R6, {a:#x} | MOV R7, {b:#x} | {divide} {correct * 2}", a // b)
