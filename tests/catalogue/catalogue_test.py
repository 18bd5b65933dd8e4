"""Runs each program of examples/catalogue against NumPy, and checks what its header says of a real size.

python3 tests/catalogue/catalogue_test.py [-k NAME]
"""

import importlib
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from entries import PAGE, ROOT, Entry, entries, page
from tensors import load, rounded, save
from trial import REFERENCES, Trial

FRIT = os.environ.get("FRIT_PROGRAM", ROOT / "build/bin/frit")
DEVICE = os.environ.get("FRIT_TEST_DEVICE", "sim")

for module in sorted(Path(__file__).parent.glob("references/*.py")):
    importlib.import_module(f"references.{module.stem}")


def frit(*words) -> dict:
    done = subprocess.run([FRIT, *words, "--json"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def is_right(found: np.ndarray, type: str, expected: np.ndarray, tolerance: float, allowance) -> np.ndarray:
    if expected.dtype.kind != "f":
        return found == expected
    magnitude = np.where(np.isfinite(expected), np.abs(expected), 0)
    slack = tolerance * (magnitude + magnitude.max() / 10) + allowance
    return (rounded(expected - slack, type) <= found) & (found <= rounded(expected + slack, type))


class Catalogue(unittest.TestCase):
    def test_the_index_is_current(self):
        self.assertEqual(PAGE.read_text(), page(), "run tests/catalogue/entries.py")

    def test_programs_and_references_pair_up(self):
        self.assertCountEqual([entry.path.stem for entry in entries()], REFERENCES)

    def check_results(self, entry: Entry):
        describe, tokens = REFERENCES[entry.path.stem]
        trial = Trial(entry, tokens)
        describe(trial)
        with tempfile.TemporaryDirectory() as folder:
            inputs, outputs = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
            save(inputs, trial.tensors())
            frit("run", entry.path, "--in", inputs, *trial.scalars(), "--out", outputs, "--device", DEVICE)
            results = load(outputs)
        self.assertEqual(
            {name: (type, values.shape) for name, (type, values) in results.items()},
            {name: (type, values.shape) for name, (type, values, *_) in trial.expected.items()},
        )
        for name, (type, expected, *bounds) in trial.expected.items():
            found = results[name][1]
            wrong = ~is_right(found, type, expected, *bounds)
            self.assertFalse(wrong.any(), f"{wrong.sum()} of {name}: {found[wrong][:4]}, not {expected[wrong][:4]}")

    def check_real_size(self, entry: Entry):
        plan = frit("explain", entry.path, "--in", *map("=".join, entry.signature(entry.tokens).items()))
        self.assertLessEqual(len(plan["kernels"]), entry.kernels, [kernel["description"] for kernel in plan["kernels"]])
        self.assertLessEqual(plan["workspace_bytes"], entry.workspace_bytes)
        unexpected = [text for text in plan["warnings"] if not (entry.is_slow and "times the ideal" in text)]
        self.assertEqual(unexpected, [])  # local memory would give one


for each in entries():
    setattr(Catalogue, f"test_{each.path.stem}_results", lambda self, entry=each: self.check_results(entry))
    setattr(Catalogue, f"test_{each.path.stem}_real_size", lambda self, entry=each: self.check_real_size(entry))

if __name__ == "__main__":
    unittest.main()
