"""The ideal's bytes and operations, against counts by hand and by sets of elements."""

import itertools
import random
import unittest

from bench.boxes import Box, union_size
from bench.ideal import ideal
from bench.launches import read_graph
from bench.views import View, split_views


def least(program, arguments, views=None):
    return ideal(read_graph(program, arguments.split()), views or {})


class IdealTest(unittest.TestCase):
    def test_only_the_elements_touched_count(self):
        x, table = "x=f32[100,60]", "c=bf16[1000,8] i=i32[50]"
        for program, arguments, read, written in [
            ("x + b", f"{x} b=f32[60]", 24240, 24000),
            ("x[:, :20] * x[:, 10:40:2][:, :1]", x, 8000, 8000),
            ("x[::2] + x[1::2]", x, 24000, 12000),
            ("x[::-4, 3]", x, 100, 100),
            ("x.reshape(100, 3, 20)[:, 1]", x, 8000, 8000),
            ("concatenate((x, z))[90:120]", f"{x} z=f32[100,60]", 7200, 7200),
            ("sum(x, 0)[:6]", x, 2400, 24),
            ("x += 1", x, 24000, 24000),
            ("for i in range(10): x[:, i] = x[:, i] + 1", x, 4000, 4000),
            ("x[:40] = 0; y = x * 2", x, 14400, 9600 + 24000),
            ("take_along_axis(x, t[:, None], -1)", f"{x} t=i64[100]", 400 + 800, 400),
            ("c[i]", table, 800 + 200, 800),
            ("c[i]", "c=bf16[10,8] i=i32[50]", 160 + 200, 800),
            ("c[s] = k; y = c[i]", f"{table} s=i32[4] k=bf16[4,8]", 800 + 200 + 16 + 64, 64 + 800),
            ("e2m1(x)", x, 24000, 3000),
        ]:
            found = least(program, arguments)
            self.assertEqual(
                (round(sum(found.read.values())), round(sum(found.written.values()))), (read, written), program
            )

    def test_products_go_at_the_rate_of_the_wider_stored_type(self):
        flop = 2 * 4096**3
        for program, a, b, rate in [
            ("a @ b", "bf16", "bf16", 989e6),
            ("a @ b.T", "e4m3", "e4m3", 1978e6),
            ("a @ b", "bf16", "e4m3", 989e6),
            ("(f32(a) * s[:, None]) @ bf16(b)", "e4m3", "e4m3", 1978e6),
            ("a @ b", "f32", "f32", 132 * 256 * 1755),
        ]:
            found = least(program, f"a={a}[4096,4096] b={b}[4096,4096]" + " s=f32[4096]" * ("s[" in program))
            self.assertAlmostEqual(found.microseconds(), 2 + flop / rate, msg=program)

    def test_attention_reads_shared_keys_once_and_stores_no_scores(self):
        program = """k = swapaxes(kc[table].reshape(2, 640, 8, 128), 1, 2)
v = swapaxes(vc[table].reshape(2, 640, 8, 128), 1, 2)
y = scaled_dot_product_attention(q, k, v, attn_mask=arange(640) < length[:, None, None, None], enable_gqa=True)"""
        caches = "kc=bf16[999,16,8,128] vc=bf16[999,16,8,128] table=i32[2,40] length=i32[2]"
        found = least(program, f"q=bf16[2,32,3,128] {caches}")
        q_bytes, used_bytes = 2 * 32 * 3 * 256, 2 * 640 * 8 * 256
        self.assertAlmostEqual(found.bytes, 2 * q_bytes + 2 * used_bytes + 320 + 8)
        self.assertAlmostEqual(found.product_us, 2 * (2 * 2 * 32 * 3 * 640 * 128) / 989e6)
        self.assertEqual(found.reread_bytes, 0)

    def test_a_second_read_is_only_for_a_row_that_is_needed_again_and_does_not_fit(self):
        size = 2 << 26
        for program, shape, again in [
            ("softmax(x)", "128,524288", 0),
            ("softmax(x)", "64,1048576", size),
            ("logsumexp(x, -1)", "64,1048576", 0),
            ("var(x, -1)", "64,1048576", 0),
            ("softmax(x)", "8,1048576", 0),  # it stays in the L2 cache
            ("softmax(x, 0)", "32768,2048", 0),
            ("softmax(x, 0)", "65536,1024", size),  # a column takes a sector for each element
            ("x - mean(x, (0, 2, 3), keepdims=True)", "256,64,64,64", size),
            ("x - mean(x, (2, 3), keepdims=True)", "256,64,64,64", 0),
        ]:
            self.assertEqual(least(program, f"x=bf16[{shape}]").reread_bytes, again, (program, shape))
        columns = {0: View.dense([1024, 65536]).transposed([1, 0])}
        self.assertEqual(least("softmax(x, 0)", "x=bf16[65536,1024]", columns).reread_bytes, 0)

    def test_unions_of_boxes_against_sets(self):
        draw = random.Random(0)
        for _ in range(200):
            sides = [range(draw.randrange(8), draw.randrange(4, 20), draw.randint(1, 4)) for _ in range(8)]
            boxes = [Box(pair) for pair in zip(sides[:4], sides[4:], strict=True)]
            self.assertEqual(union_size(boxes), len({at for box in boxes for at in itertools.product(*box.ranges)}))


class LengthsTest(unittest.TestCase):
    def test_a_bound_on_positions_takes_the_value_that_hides_the_least(self):
        for selection, same in {
            "where(at < n, x, 0)": 300,
            "where(at >= n, -inf, x)": 300,
            "where(~(n - 1 < at), x, 0)": 300,
            "where((at < n) & (at >= n - 64), x, 0)": 300,
            "where(at >= n, x, 0)": 0,
            "where(at < n, 0, x)": 0,
            "where(at == n, x, 0)": None,
            "where(n > 3, x, 0)": None,
            "where(at < n, x, -x)": None,
        }.items():
            graph = read_graph(f"at = arange(300); y = {selection}", ["x=f32[4,300]", "n=i64[4,1]"])
            found = [(each.element_bytes, each.same) for each in graph.indices(3).values()]
            self.assertEqual(found, [] if same is None else [(8, same)], selection)

    def test_a_length_stays_within_its_type_and_any_axis_that_it_subscripts(self):
        for result, element, same in [("y", "u8", 255), ("y + x[0][n]", "i32", 299)]:
            program = f"y = where(arange(300) <= n, x, 0); return {result}"
            (found,) = read_graph(program, ["x=f32[4,300]", f"n={element}[4,1]"]).indices(3).values()
            self.assertEqual(found.same, same)


class ViewTest(unittest.TestCase):
    def test_views_as_in_numpy(self):
        for text, view in {
            "[4,10][:,1:9]": View((4, 8), (10, 1), 1),
            "[4,10][1:,::-3].T": View((4, 3), (-3, 10), 19),
            "[2,3,5][...,-1]": View((2, 3), (15, 5), 4),
            "[2,3,5].transpose(0,2,1)": View((2, 5, 3), (15, 1, 5)),
        }.items():
            plain = f"x=f32[{','.join(map(str, view.shape))}]"
            self.assertEqual(split_views(["k=2", f"x=f32{text}"]), (["k=2", plain], {"x": view}))

    def test_a_bad_view_names_its_fault(self):
        for text, fault in {
            "[4]": "out of range",
            "[:,:]": "more subscripts",
            "[::0]": "step cannot be zero",
            "[1.5]": "neither an integer nor a slice",
            ".transpose(1)": "each of 1 axes",
            ".flip()": "none of",
        }.items():
            with self.assertRaisesRegex(ValueError, fault):
                split_views([f"x=f32[4]{text}"])
