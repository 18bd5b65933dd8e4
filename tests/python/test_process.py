"""The package among threads and processes, and its command."""

import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import need, python

import frit

np = need("numpy")


class Process(unittest.TestCase):
    def test_importing_loads_no_framework(self):
        self.assertEqual(python("-c", "import frit, sys; print({'numpy', 'torch', 'jax'} & {*sys.modules})"), "set()\n")

    def test_threads_share_a_program(self):
        program = frit.compile("return x + n, x[:n]", device="sim")
        x = np.arange(8)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda n: program(x=x, n=n % 3), range(24)))
        for n, (moved, start) in enumerate(results):
            self.assertEqual((moved.tolist(), start.tolist()), ((x + n % 3).tolist(), x[: n % 3].tolist()))

    def test_other_threads_run_during_a_first_call(self):
        program = frit.compile("sin(x) * 0.123", device="sim")
        x = np.ones(1 << 18, np.float32)
        frit.compile("-x", device="ref")(x=x[:1])  # imports, which release the GIL too, are now done
        states = []
        # With no forced switches, start() returns early only if the call gives up the GIL.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        thread = threading.Thread(target=lambda: (program(x=x), states.append("called")))
        thread.start()
        states.append("ran")
        thread.join()
        self.assertEqual(states, ["ran", "called"])

    def test_the_command_makes_a_bundle_that_runs_with_no_compiler(self):
        script = """if 1:
            import frit, numpy, pathlib, sys
            program = frit.compile("x + 1", device="sim", bundles=[pathlib.Path(sys.argv[1])])
            print(program(x=numpy.arange(3)), frit.counters().compiles, frit.counters().bundle_hits)"""
        with tempfile.TemporaryDirectory() as folder:
            bundle = Path(folder) / "é.bundle"
            python("-m", "frit", "aot", "x + 1", "--in", "x=i64[?]", "--arch", "sm_90", "-o", bundle)
            self.assertEqual(python("-c", script, bundle, FRIT_NVRTC="/nowhere"), "[1 2 3] 0 1\n")
        self.assertIn(frit.__version__, python("-m", "frit", "--version"))
