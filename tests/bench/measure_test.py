"""The counter against the simulator, and the verdicts of the check."""

import os
import unittest
from dataclasses import replace
from unittest import mock

from bench import check
from bench.buffers import buffers
from bench.driver import Device, Loaded
from bench.launches import compile_frit
from bench.proxies import main_paths, measure
from bench.stopwatch import Stopwatch
from bench.suite import select


class MeasureTest(unittest.TestCase):
    @mock.patch.dict(os.environ, FRIT_DISABLE="clusters")  # whose last turn is padded
    def test_loops_in_machine_code_move_the_bytes_that_the_simulator_sees(self):
        device = Device("sim")
        for case in select(["softmax/131072", "rms_norm/131072"], [2]):
            compiled = compile_frit(case)
            counted = sum(
                issues * instruction.access_bytes * launch.threads * launch.blocks
                for launch, code, path in main_paths(case, compiled)
                for instruction, issues in zip(code, path.issues, strict=True)
                if instruction.opcode == "STG" and instruction.access_bytes == 16
            )
            with buffers(device, case, compiled.tensors, compiled.workspace_bytes) as addresses:
                Loaded(device, compiled).launch(addresses)
                simulated = device.simulated_traffic(addresses[list(compiled.tensors).index("y")])
            self.assertAlmostEqual(counted / simulated, 1, msg=case.label)

    def test_the_copy_is_timed_on_varied_data(self):
        device = Device("sim")
        (case,) = select(["blend"], [2])
        compiled, copied = compile_frit(case), []

        def look(call, sets):
            copied.extend(device.download(addresses[0], compiled.least_bytes // 2) for addresses in sets)

        with mock.patch.object(Stopwatch, "time_calls", side_effect=look):
            Stopwatch(device).time_copy(compiled.least_bytes)
        self.assertGreater(min(len(set(data[-1000:])) for data in copied), 100)

    def test_worse_figures_are_caught(self):
        (case,) = select(["blend"], [64])
        figures = measure(Device("sim"), case, compile_frit)
        worse = replace(figures, floor=9, per_byte=5.1, traffic=1.03, load_widths=[16, 8], kib_in_flight=0)
        self.assertEqual(sum(not met for _, met in check.targets(case, worse)), 3)
        self.assertEqual(len(check.regressions(check.tracked(worse), check.tracked(figures))), 4)
        self.assertEqual(check.regressions(check.tracked(figures), check.tracked(worse)), [])
