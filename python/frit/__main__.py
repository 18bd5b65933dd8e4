"""The `frit` command, which is a native program inside the package for all but ONNX models."""

import os
import signal
import sys
from pathlib import Path

from frit._onnx_command import run_if_onnx


def main() -> None:
    # Python ignores this signal, and an ignored signal stays so across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if (status := run_if_onnx(sys.argv[1:])) is not None:
        sys.exit(status)
    os.execv(Path(__file__).with_name("frit"), ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
