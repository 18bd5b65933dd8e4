#!/usr/bin/env python3
"""Runs frit's kernel tests, compute-sanitizer and benchmarks on this machine's GPU, and writes one report.

It runs as gpu-check from the folder that `make dist` makes, needs no network, and carries on past a failure.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import re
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
REHEARSED_ATTENTION = ["* causal 64, *", "decode * up to *"]
REHEARSED_PROGRAMS = 2
FUZZED_FAMILIES = ["rows", "products", "selection", "pointwise", "ordering", "chains"]
# The first two find what the simulator is least able to: faults that depend on how a GPU schedules its warps.
SANITIZER_TOOLS = ["racecheck", "synccheck", "memcheck", "initcheck"]
# The other tests follow these, in order of name.
FIRST_TESTS = ["test_codegen", "test_autodiff", "test_numerics"]

# For `frit bench`. name: (program, arguments). R is the number of rows.
TIMED_PROGRAMS = {
    "blend": ("C = A*m + B*(1-m)", "A=bf16[R,4096] B=bf16[R,4096] m=bf16[R,4096]"),
    "blend to e4m3": ("C = e4m3(A*m + B*(1-m))", "A=bf16[R,4096] B=f16[R,4096] m=bool[R,4096]"),
    "bias and gelu": ("y = gelu(x + b, approximate='tanh')", "x=f16[R,4096] b=f16[4096]"),
    "odd rows": ("y = x * s + b", "x=f32[R,1001] s=f32[R,1] b=0.5"),
    "add and normalise": ("r += x; y = rms_norm(r, w, 1e-6)", "x=bf16[R,4096] r=bf16[R,4096] w=bf16[4096]"),
    "softmax": ("y = softmax(x)", "x=bf16[R,4096]"),
}
# By the names that FRIT_DISABLE takes.
FEATURE_PROGRAMS = {
    "pdl": ("y = rms_norm(x, w, 1e-6)", "x=bf16[8,7168] w=bf16[7168]"),
    "clusters": ("y = softmax(x)", "x=f32[1,151936]"),
    "wgmma": ("y = a @ b.T", "a=bf16[256,512] b=bf16[512,512]"),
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


def timed_steps(device: str) -> list[Step]:
    """On tensors far larger than the L2 cache. The simulator has no clock, so it runs a few rows instead."""
    verb, rows = ("bench", 16384) if device.startswith("cuda") else ("run", 3)
    steps = []
    for name, (program, arguments) in TIMED_PROGRAMS.items():
        words = arguments.replace("[R", f"[{rows}").split()
        steps.append(Step(f"{verb}: {name}", [FRIT, verb, program, "--in", *words, "--device", device]))
    return steps


def feature_steps(device: str) -> list[Step]:
    """What each optional feature gains: a case that uses it, with it on and off."""
    verb = "bench" if device.startswith("cuda") else "run"
    steps = []
    for feature, (program, arguments) in FEATURE_PROGRAMS.items():
        command = [FRIT, verb, program, "--in", *arguments.split(), "--device", device]
        disabled = f"{os.environ.get('FRIT_DISABLE', '')},{feature}"
        steps.append(Step(f"{verb}: {feature} on", command))
        steps.append(Step(f"{verb}: {feature} off", command, {"FRIT_DISABLE": disabled}))
    return steps


def run_doctor(device: str, deadline: float) -> list[Result]:
    """The doctor tries each feature on and off. One that it finds at fault stays off, so that later steps tell more."""
    doctor = run(Step("doctor", [FRIT, "doctor", "--full", "--device", device]), deadline)
    results = [doctor]
    for feature, disabled in re.findall(r"^no +feature +(.+) fails: .* FRIT_DISABLE=(\S+)$", doctor.log, re.M):
        os.environ["FRIT_DISABLE"] = disabled
        results.append(Result(f"feature: {feature}; later steps have FRIT_DISABLE={disabled}", "FAILED"))
    return results


def schedule_steps(label: str, prefix: list[str], device: str) -> list[Step]:
    """Runs each of the programs of `frit doctor --full`, which cover every kind of schedule, under `prefix`."""
    return [
        Step(
            f"{label}: {entry['name']}",
            [*prefix, FRIT, "run", entry["program"], "--in", *entry["inputs"], "--device", device, "--json"],
        )
        for entry in json.loads((ROOT / "schedules.json").read_text())
    ]


def check_with_sanitizer(device: str, deadline: float, workers: int) -> list[Result]:
    on_gpu = device.startswith("cuda")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not on_gpu or not sanitizer:
        rehearsal = [] if on_gpu else schedule_steps("without compute-sanitizer", [], device)[:REHEARSED_PROGRAMS]
        skipped = Result(f"compute-sanitizer: {'not found' if on_gpu else 'needs a GPU'}", "skipped")
        return [*run_all(rehearsal, deadline, workers), skipped]
    steps = []
    for tool in SANITIZER_TOOLS:
        steps += schedule_steps(tool, [sanitizer, f"--tool={tool}", "--error-exitcode=1"], device)
    return run_all(steps, deadline, workers)


def fuzz_steps(device: str, shards: int) -> list[Step]:
    count = 10 if device.startswith("cuda") else REHEARSED_PROGRAMS
    return [
        Step(
            f"fuzz: {family} from seed {seed}",
            [str(ROOT / "bin" / "fuzz_programs"), family, "--seed", str(seed), "--count", str(count)],
            {"FRIT_TEST_DEVICE": device},
        )
        for seed in range(0, shards * count, count)
        for family in FUZZED_FAMILIES
    ]


def unpack_tests(folder: Path) -> list[Path]:
    """They look for frit beside themselves, and for the libraries beside their folder."""
    shutil.unpack_archive(ROOT / "tests.tar.gz", folder / "bin")
    (folder / "bin" / "frit").symlink_to(FRIT)
    (folder / "lib").symlink_to(ROOT / "lib")
    return list((folder / "bin").glob("test_*"))


def test_steps(tests: list[Path], device: str, shards: int, pattern: str) -> list[Step]:
    def rank(test: Path) -> tuple[int, str]:
        return [*FIRST_TESTS, test.name].index(test.name), test.name

    return [
        Step(
            f"{test.name} {shard + 1}/{shards}",
            [str(test), "--gtest_brief=1", f"--gtest_filter={pattern}"],
            {"FRIT_TEST_DEVICE": device, "GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)},
        )
        for test in sorted(tests, key=rank)
        for shard in range(shards)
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
    with_torch = ["torch_backend", "torch", "torch_autograd", "torch_tracers", "attention"]
    on_gpu = {"torch": with_torch, "cupy": ["cupy"], "jax": ["jax"]}
    for module, files in ((on_gpu if device.startswith("cuda") else {}) | {"numpy": ["jit"]}).items():
        if importlib.util.find_spec(module):
            steps += [Step(f"python: {file}", [*unittest, f"test_{file}.py"], environment) for file in files]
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
    folders = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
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


def compare_with_torch(verb: str, device: str, deadline: float, *rehearsed: str) -> Result:
    """Checks and times what models use, beside PyTorch. A rehearsal takes only the cases named, if any are."""
    if importlib.util.find_spec("torch"):
        return run(bench_step(verb, device, *(() if device.startswith("cuda") else rehearsed)), deadline)
    return Result(f"{verb}: needs PyTorch", "skipped")


def compare_models(device: str, deadline: float) -> Result:
    """Times torch.compile with frit and with Inductor. On the simulator that would take many minutes."""
    if device.startswith("cuda") and all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return run(bench_step("inductor", device), deadline)
    return Result("inductor: needs a GPU, PyTorch and transformers", "skipped")


def check(device: str, seconds: float, pattern: str | None, report: Path, is_quick: bool) -> list[Result]:
    """The stages that tell most come first. Each must end by its share of the time, and what it leaves goes on."""
    workers = min(len(os.sched_getaffinity(0)), 16)
    start = time.monotonic()

    def until(share: float) -> float:
        return start + share * seconds

    results = run_doctor(device, until(0.2))
    if shutil.which("nvidia-smi"):
        results.append(run(Step("nvidia-smi", ["nvidia-smi"]), until(0.25)))
    results.append(run(bench_step("probe", device), until(0.25)))
    # One at a time, since they are timed.
    results += run_all(timed_steps(device) + feature_steps(device), until(0.3), workers=1)
    results += check_with_sanitizer(device, until(0.5), workers)
    results += run_all(fuzz_steps(device, max(workers // 4, 1)), until(0.6), workers)

    pattern = pattern or ("-*Exhaustive*" if device.startswith("cuda") else REHEARSED_TESTS)
    with tempfile.TemporaryDirectory() as folder:
        results += run_all(test_steps(unpack_tests(Path(folder)), device, workers, pattern), until(0.68), workers)
    results += check_python(device, until(0.78), workers)
    if is_quick:
        return results
    results.append(compare_with_torch("product-times", device, until(0.82)))
    results.append(compare_with_torch("attention-times", device, until(0.86), *REHEARSED_ATTENTION))
    results.append(compare_models(device, until(0.92)))
    return results + run_suite(device, until(1), report)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or sim to rehearse without a GPU")
    parser.add_argument("--report", type=Path, default=Path("gpu-check.txt"))
    parser.add_argument("--seconds", type=float, default=1800, help="the limit on the whole check (default: 1800)")
    parser.add_argument("--quick", action="store_true", help="leave out the comparisons with peers, and the sweep")
    parser.add_argument("--filter", help="a GoogleTest pattern; by default, on a GPU, all but the exhaustive tests")
    args = parser.parse_args()

    title = f"frit on {args.device}, {time.strftime('%Y-%m-%d %H:%M %Z')}, {(ROOT / 'BUILD').read_text().strip()}"
    if not args.device.startswith("cuda"):
        title += "\nA rehearsal: nothing in this report ran on a GPU."
    with args.report.open("w") as report, tempfile.TemporaryDirectory() as cache:
        os.environ.update(LD_LIBRARY_PATH=library_path(), FRIT_CACHE_DIR=cache)
        results = check(args.device, args.seconds, args.filter, args.report, args.quick)
        failures = sum(result.status in ("FAILED", "TIMEOUT") for result in results)
        verdict = f"{failures} of {len(results)} steps failed"
        print(title, verdict, "", *(result.line() for result in results), sep="\n", file=report)
        report.writelines(f"\n== {result.name}: {result.status}\n{result.log}" for result in results if result.log)
    print(f"{verdict}; the report is {args.report}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
