"""The floor of compiled kernels against the simulator's counts, and the commands that show floors."""

import importlib.util
import json
import shlex
import subprocess
import sys
import unittest
from dataclasses import replace

from bench import sass
from bench.buffers import buffers
from bench.driver import Device, Loaded
from bench.floor import time_floor
from bench.launches import compile_frit, compile_program
from bench.search import Finding, large_draw, summary
from bench.suite import Case, select
from bench.tracing import trace


def bench(*words):
    return subprocess.run([sys.executable, "-m", "bench", *words], capture_output=True, text=True)


class CompiledTest(unittest.TestCase):
    def agree(self, case, compiled):
        """The simulator runs the PTX, and the tracer the machine code."""
        device, code = Device("sim"), sass.disassemble(compiled.cubin)
        sections = [each for launch in compiled.launches for each in trace(code[launch.name], launch, {})]
        with buffers(device, case, compiled.tensors, compiled.workspace_bytes) as addresses:
            Loaded(device, compiled).launch(addresses)
            for region, address in enumerate(addresses, 1):
                touched = sum(each.touched[region] for each in sections)
                self.assertEqual(touched, device.simulated_traffic(address), (case.program, region))

    def test_frit_touches_the_sectors_that_the_simulator_sees(self):
        for program, arguments in [
            ("softmax(x)", "x=bf16[3,20001]"),
            ("y = x.T; z = sum(x, 0)", "x=f32[131,77]"),
            ("x - mean(x, (0, 2), keepdims=True)", "x=bf16[5,9,49]"),
            ("stack((x, z), 0)", "x=bf16[9,300] z=bf16[9,300]"),
            ("a[::-1] @ b.T", "a=bf16[70,200] b=bf16[90,200]"),
            ("a @ b.T", "a=bf16[128,192] b=bf16[64,192]"),  # by tensor copies, whose boxes the tracer counts whole
        ]:
            case = Case("test", 1, program, arguments)
            self.agree(case, compile_frit(case))

    @unittest.skipUnless(importlib.util.find_spec("triton"), "needs Triton")
    def test_triton_touches_the_sectors_that_the_simulator_sees(self):
        from bench.triton_peer import compile_triton

        for case in select(["rms_norm/7168", "softmax/131072", "transpose_cast", "rope"], [3]):
            self.agree(case, compile_triton(case))

    def test_a_sample_of_the_blocks_gives_the_floor_of_all(self):
        compiled = compile_program("x / sum(x, -1, keepdims=True)", ["x=bf16[4000,1003][:,1:]"])
        sampled, whole = (time_floor(compiled, work=work).kernels[0] for work in (300_000, 10**9))
        self.assertLess(sampled.sections[0].traced_blocks, sampled.launch.blocks / 3)
        self.assertEqual(whole.sections[0].traced_blocks, whole.launch.blocks)
        for name, time in whole.bounds.items():
            self.assertAlmostEqual(sampled.bounds[name], time, delta=0.02 * time, msg=name)

    def test_a_trace_that_misses_part_of_a_tensor_is_in_doubt(self):
        compiled = compile_program("x * 2", ["x=f32[4096,1024]"])
        halved = [replace(each, blocks=each.blocks // 2) for each in compiled.launches]
        self.assertEqual(time_floor(compiled).doubts(), [])
        self.assertRegex(time_floor(replace(compiled, launches=halved)).doubts()[0], "only 50% .* of x")


class CommandTest(unittest.TestCase):
    def test_every_other_element_costs_all_the_sectors(self):
        found = json.loads(bench("floor", "x * 2", "--in", "x=f32[60000000][::2]", "--json").stdout)
        self.assertAlmostEqual(found["ideal_us"], 2 + 240 / 3)
        self.assertAlmostEqual(found["kernels"][0]["bounds_us"]["memory"], 360 / 3, delta=1)

    def test_bad_input_names_its_cause(self):
        for argument, cause in {"x=f32[4][9]": "out of range", "x=f32[?]": "must be a number", "z=1": "'[xz]'"}.items():
            done = bench("floor", "x * 2", "--in", argument)
            self.assertEqual(done.returncode, 2)
            self.assertRegex(done.stderr, cause)

    def test_a_finding_has_a_command_that_gives_its_ratio(self):
        finding = json.loads(bench("search", "--seed=3", "--count=1", "--kind=pointwise", "--json").stdout)
        found = json.loads(bench(*shlex.split(finding["command"])[3:], "--json").stdout)
        self.assertEqual(found["floor_us"] / found["ideal_with_rereads_us"], finding["ratio"])
        self.assertGreaterEqual(found["ideal_us"], 2 + 64 / 3)

    def test_draws_are_valid_programs_that_repeat_with_their_seed(self):
        drawn = [large_draw(0, number) for number in range(40)]
        self.assertEqual(len({each.kind for each in drawn}), 6)
        self.assertEqual(large_draw(0, 7), drawn[7])
        self.assertNotEqual(large_draw(1, 7), drawn[7])

    def test_the_summary_counts_and_puts_the_worst_first(self):
        findings = [Finding(i, "norm", f"command {i}", ratio, "issue") for i, ratio in enumerate((1.25, 3.5, 1.3, 1))]
        self.assertRegex(summary(findings, 2), r"all +\| +4 \| +50.0% \| +1 \|\n\n.*command 1\n.*command 2$")
