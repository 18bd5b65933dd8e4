#!/usr/bin/env python3
"""Runs frit's kernel tests, compute-sanitizer and benchmarks on this machine's GPU, and writes one report.

It runs as gpu-check from the folder that `make dist` makes, needs no network, and carries on past a failure.
"""

import argparse
import contextlib
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent
FRIT = str(ROOT / "bin" / "frit")
MAX_OUTPUT = 20_000  # characters kept from each end of a step's output
# A rehearsal tries each step of this script. It leaves the kernels' own tests to `make test`.
REHEARSED_TESTS = "Program.Takes*:Kernel.Runs*:Variants.TokenCounts"
REHEARSED_CASES = ["blend", "router_deepseek"]

# name: (program, arguments). R is the number of rows.
PROGRAMS = {
    "blend": ("C = A*m + B*(1-m)", "A=bf16[R,4096] B=bf16[R,4096] m=bf16[R,4096]"),
    "blend to e4m3": ("C = e4m3(A*m + B*(1-m))", "A=bf16[R,4096] B=f16[R,4096] m=bool[R,4096]"),
    "fp8 threshold": ("y = where(a < 0.5, a + a, b)", "a=e4m3[R,8192] b=e4m3[R,8192]"),
    "bias and gelu": ("y = gelu(x + b, approximate='tanh')", "x=f16[R,4096] b=f16[4096]"),
    "odd rows": ("y = x * s + b", "x=f32[R,1001] s=f32[R,1] b=0.5"),
    "update in place": ("w -= rate * g", "w=f32[R,4096] g=bf16[R,4096] rate=0.01"),
}


@dataclass
class Step:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Result:
    name: str
    status: str  # ok, FAILED, TIMEOUT or skipped
    seconds: float = 0
    log: str = ""

    def line(self) -> str:
        return f"{self.status:8}{self.seconds:6.1f} s  {self.name}"


def run(step: Step, deadline: float) -> Result:
    start = time.monotonic()
    status, output = "TIMEOUT", "No time was left to start it.\n"
    if start < deadline:
        try:
            status, output = execute(step, deadline - start)
        except OSError as error:
            status, output = "FAILED", f"{error}\n"
    if status == "ok" and "[  PASSED  ] 0 tests." in output:
        status = "skipped"
    if len(output) > 2 * MAX_OUTPUT:
        output = f"{output[:MAX_OUTPUT]}\n[...]\n{output[-MAX_OUTPUT:]}"
    result = Result(step.name, status, time.monotonic() - start, f"$ {shlex.join(step.command)}\n{output}")
    print(f"{result.line()}\n", end="", flush=True)  # one write, since threads share stdout
    return result


def execute(step: Step, seconds: float) -> tuple[str, str]:
    # A file, since a stray grandchild could hold a pipe open for ever.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            step.command, stdout=log, stderr=log, env=os.environ | step.environment, start_new_session=True
        )
        try:
            status = "FAILED" if process.wait(seconds) else "ok"
        except subprocess.TimeoutExpired:
            status = "TIMEOUT"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # one stuck in the driver does not die
                    process.wait(1)
        log.seek(0)
        return status, log.read() + (f"Exit status {process.returncode}\n" if status == "FAILED" else "")


def run_all(steps: list[Step], deadline: float, workers: int) -> list[Result]:
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(lambda step: run(step, deadline), steps))


def frit_steps(label: str, verb: str, rows: int, options: list[str], prefix: tuple[str, ...] = ()) -> list[Step]:
    steps = []
    for name, (program, arguments) in PROGRAMS.items():
        words = arguments.replace("[R", f"[{rows}").split()
        steps.append(Step(f"{label}: {name}", [*prefix, FRIT, verb, program, "--in", *words, *options]))
    return steps


def test_steps(device: str, shards: int, pattern: str) -> list[Step]:
    return [
        Step(
            f"{test.name} {shard + 1}/{shards}",
            [str(test), "--gtest_brief=1", f"--gtest_filter={pattern}"],
            {"FRIT_TEST_DEVICE": device, "GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)},
        )
        for shard in range(shards)
        for test in sorted((ROOT / "bin").glob("test_*"))
    ]


def check_python(device: str, deadline: float, workers: int) -> list[Result]:
    """Tests the Python package with each framework that this Python has."""
    environment = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])),
        "FRIT_TEST_DEVICE": device,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    parse = "import frit, sys; frit.compile('x + 1'); print(sys.version)"
    steps = [Step("python: import", [sys.executable, "-c", parse], environment)]
    skipped = []
    unittest = [sys.executable, "-m", "unittest", "discover", "-v", "-s", str(ROOT / "python" / "tests"), "-p"]
    frameworks = {"torch": "torch", "cupy": "cupy", "jax": "jax"} if device.startswith("cuda") else {}
    for module, tests in (frameworks | {"numpy": "jit"}).items():
        if importlib.util.find_spec(module):
            steps.append(Step(f"python: {module}", [*unittest, f"test_{tests}.py"], environment))
        else:
            skipped.append(Result(f"python: {module} is not installed", "skipped"))
    return run_all(steps, deadline, workers) + skipped


def library_path() -> str:
    """This folder's libraries, then the caller's, then NVRTC from a toolkit or from NVIDIA's wheels."""
    toolkits = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"]
    wheels = [Path(site) / "nvidia" / name / "lib" for site in sys.path for name in ("cu13", "cuda_nvrtc")]
    nvrtc = [str(folder) for folder in toolkits + wheels if any(folder.glob("libnvrtc.so.1[23]"))]
    return os.pathsep.join(filter(None, [str(ROOT / "lib"), os.environ.get("LD_LIBRARY_PATH"), *nvrtc]))


def bench_step(verb: str, device: str, *options: str) -> Step:
    folders = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "bench", verb, f"--device={device}", *options]
    return Step(verb, command, {"PYTHONPATH": folders, "FRIT_BUILD": str(ROOT)})


def run_suite(device: str, deadline: float, report: Path) -> list[Result]:
    """The schedule sweep, then the comparison with PyTorch and Triton. Each leaves out what it has no time for."""

    def run_bench(verb: str, share: float, *options: str) -> Result:
        seconds = share * (deadline - time.monotonic())
        cases = [] if device.startswith("cuda") else REHEARSED_CASES
        return run(bench_step(verb, device, f"--seconds={seconds:.0f}", *options, *cases), deadline)

    if not importlib.util.find_spec("torch"):
        return [run_bench("sweep", 0.9), Result("compare: needs PyTorch", "skipped")]
    return [run_bench("sweep", 0.3), run_bench("compare", 0.95, f"--out={report.with_name('comparison')}")]


def check(device: str, seconds: float, pattern: str | None, report: Path) -> list[Result]:
    on_gpu = device.startswith("cuda")
    workers = min(len(os.sched_getaffinity(0)), 8)
    on_device = ["--device", device]
    start = time.monotonic()

    def until(share: float) -> float:
        return start + share * seconds

    results = [run(Step("doctor", [FRIT, "doctor"]), until(0.1))]
    if shutil.which("nvidia-smi"):
        results.append(run(Step("nvidia-smi", ["nvidia-smi"]), until(0.1)))
    results.append(run(bench_step("probe", device), until(0.1)))

    # Timing comes first and alone, on tensors far larger than the L2 cache. The simulator has no clock.
    timed = frit_steps("bench", "bench", 16384, on_device) if on_gpu else frit_steps("run", "run", 3, on_device)
    results += run_all(timed, until(0.15), workers=1)

    results += check_python(device, until(0.3), workers)

    tests = test_steps(device, workers, pattern or ("*" if on_gpu else REHEARSED_TESTS))
    results += run_all(tests, until(0.55), workers) if tests else [Result("tests: none in bin/", "FAILED")]

    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if on_gpu and sanitizer:
        for tool in ("memcheck", "racecheck", "initcheck", "synccheck"):
            prefix = (sanitizer, f"--tool={tool}", "--error-exitcode=1")
            results += run_all(frit_steps(tool, "run", 37, [*on_device, "--json"], prefix), until(0.7), workers)
    else:
        results.append(Result(f"compute-sanitizer: {'not found' if on_gpu else 'needs a GPU'}", "skipped"))
    return results + run_suite(device, until(1), report)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or sim to rehearse without a GPU")
    parser.add_argument("--report", type=Path, default=Path("gpu-check.txt"))
    parser.add_argument("--seconds", type=float, default=450, help="the limit on the whole check (default: 450)")
    parser.add_argument("--filter", help="a GoogleTest pattern; by default every test on a GPU, and a few on sim")
    args = parser.parse_args()

    title = f"frit on {args.device}, {time.strftime('%Y-%m-%d %H:%M %Z')}, {(ROOT / 'BUILD').read_text().strip()}"
    if not args.device.startswith("cuda"):
        title += "\nA rehearsal: nothing in this report ran on a GPU."
    with args.report.open("w") as report, tempfile.TemporaryDirectory() as cache:
        os.environ.update(LD_LIBRARY_PATH=library_path(), FRIT_CACHE_DIR=cache)
        results = check(args.device, args.seconds, args.filter, args.report)
        failures = sum(result.status in ("FAILED", "TIMEOUT") for result in results)
        verdict = f"{failures} of {len(results)} steps failed"
        print(title, verdict, "", *(result.line() for result in results), sep="\n", file=report)
        report.writelines(f"\n== {result.name}: {result.status}\n{result.log}" for result in results if result.log)
    print(f"{verdict}; the report is {args.report}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
