"""attention-times, as far as it goes with no GPU."""

import contextlib
import importlib.util
import io
import unittest
from dataclasses import replace
from unittest import mock

AVAILABLE = importlib.util.find_spec("torch") is not None
if AVAILABLE:
    import torch
    from bench import attention_times


def dry_run(*patterns):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = attention_times.time_attention("sim", list(patterns))
    lines = [line for line in printed.getvalue().splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return status, printed.getvalue(), {row[0]: dict(zip(header, row, strict=True)) for row in rows}


@unittest.skipUnless(AVAILABLE, "needs PyTorch")
class AttentionTimesTest(unittest.TestCase):
    def test_a_dry_run_checks_each_kind_and_claims_no_target(self):
        names = ["forward plain 64, 80", "backward causal 64, 80", "decode 2 x up to 80"]
        status, printed, rows = dry_run(*names)
        self.assertEqual((status, list(rows)), (0, names))
        self.assertIn("a dry run", printed)
        for name, row in rows.items():
            figure = "of a copy" if "decode" in name else "frit's TFLOP/s"
            filled = {column for column, cell in row.items() if cell}
            # On the CPU, PyTorch has only its flash back end.
            self.assertEqual(filled, {"attention", "frit, us", "flash", "of the fastest", figure})

    def test_a_wrong_result_fails_and_the_rest_go_on(self):
        right = attention_times.prefill(1, 1, 80, 64, is_causal=False, is_backward=False)
        wrong = replace(right, name="wrong", is_causal=True)
        with mock.patch.object(attention_times, "workloads", return_value=[wrong, right]):
            status, printed, rows = dry_run()
        self.assertEqual((status, list(rows)), (1, [right.name]))
        self.assertIn("wrong: y is off by", printed)

    def test_operations_and_bytes_against_counts_by_hand(self):
        x = torch.empty(4, 16, 4096, 128, device="meta")
        one_product = 4 * 16 * 2 * 4096 * 4096 * 128
        for is_causal, names, products in [(False, "q k v", 2), (True, "q k v", 1), (True, "q k v dy", 3.5)]:
            work = attention_times.prefill(*x.shape, is_causal, is_backward="dy" in names)
            self.assertEqual(work.flop(dict.fromkeys(names.split(), x)), products * one_product)
        q, cache = (torch.empty(shape, dtype=torch.bfloat16) for shape in [(2, 32, 1, 128), (9, 16, 8, 128)])
        inputs = {"q": q, "k_cache": cache, "length": torch.tensor([3, 40])}
        self.assertEqual(attention_times.Decode.bytes_in_use(inputs), 43 * 2 * 2048 + 2 * 16384)
