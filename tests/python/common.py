import importlib
import os
import subprocess
import sys
import unittest

DEVICE = os.environ.get("FRIT_TEST_DEVICE", "sim")
ON_GPU = DEVICE.startswith("cuda")
BLEND = "C = A*m + B*(1-m)"
NEEDS_WORKSPACE = "x[...] = x[::-1]"  # for an x of LONG elements
LONG = 50_000


def need(name):
    """The module; without it, the calling file's tests are skipped."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise unittest.SkipTest(f"needs {name}") from None


def python(*words, **variables):
    """What a new Python process prints."""
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout
