"""What the tests on real models share. They download from the Hugging Face Hub: see scripts/test-integration."""

import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from huggingface_hub import snapshot_download

PARAGRAPH = (
    "The lighthouse keeper climbed the stairs every evening before the sun went down. He cleaned the glass, filled the "
    "lamp with oil, and wrote the weather in a large book. Ships that passed in the night never saw him, but their "
    "captains trusted the light to keep them away from the rocks. When the storms of winter came, he often stayed "
    "awake until the morning, listening to the waves and watching the sea."
)


def download(repository, *patterns):
    """The folder in the cache, which holds only links."""
    patterns = patterns or ("*.json", "*.txt", "*.model", "model.safetensors")
    return Path(snapshot_download(repository, allow_patterns=list(patterns)))


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def frit(self, *words, status=0):
        command = [sys.executable, "-m", "frit", *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def follow(self, report):
        """Runs the command that an audit ends with, and gives its output's path."""
        program, *words = shlex.split(report.splitlines()[-1])
        self.assertEqual(program, "frit")
        self.frit(*words)
        return self.folder / words[-1]

    def record(self, text):
        print(f"\n    {text}", end=" ", file=sys.stderr)
