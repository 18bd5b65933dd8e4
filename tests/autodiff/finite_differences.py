"""Compares frit's first and second derivatives of random f64 programs with finite differences of NumPy's values."""

import argparse
import os
import re
import sys

import numpy as np
from random_programs import PRELUDE, RandomProgram

import frit


def slope(function, step):
    """The derivative at 0, with an error of the order of step ** 4."""
    return (8 * (function(step) - function(-step)) - function(2 * step) + function(-2 * step)) / (12 * step)


def faults(seed, device, with_kinks):
    """Each variable's gradient is tested along a random direction, and the Hessian between two."""
    program = RandomProgram(seed, with_kinks)
    x = program.variables
    u, v = ({name: np.asarray(program.random.normal(size=x[name].shape)) for name in x} for _ in range(2))
    listed = ", ".join(x)
    along_v = " + ".join(f"sum(g[{i}] * v_{name})" for i, name in enumerate(x))
    text = f"{PRELUDE}{program.text}g = grad(y, [{listed}])\nreturn y, *g, *grad({along_v}, [{listed}])\n"
    words = set(re.findall(r"\w+", text))
    used = {name: value for name, value in program.constants.items() if name in words}
    try:
        y, *results = frit.compile(text, device=device)(**x, **used, **{f"v_{name}": v[name] for name in x})
    except frit.Error as error:
        return [f"{error}\n{text}"]

    def moved(s, direction, t=0):
        return program.y({name: x[name] + s * direction.get(name, 0) + t * v[name] for name in x})

    # A short step is unlikely to cross a kink, but leaves a second difference to rounding.
    step = 1e-7 if with_kinks else 1e-4
    checks = [("y", float(y), program.y(x), 1e-11)]
    for name, gradient in zip(x, results, strict=False):
        expected = slope(lambda s, name=name: moved(s, {name: u[name]}), step)
        checks.append((f"d{name}", np.sum(gradient * u[name]), expected, 1e-5 if with_kinks else 1e-8))
    if not with_kinks:
        curvature = sum(np.sum(result * u[name]) for name, result in zip(x, results[len(x) :], strict=True))
        expected = slope(lambda t: slope(lambda s: moved(s, u, t), 3e-4), 3e-4)
        checks.append(("the second derivative", curvature, expected, 1e-5))
    return [
        f"{what} is {got}, and should be {expected}\n{text}"
        for what, got, expected, tolerance in checks
        if not abs(got - expected) <= tolerance * (1 + abs(expected))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ref", type=int, default=300, help="how many programs to run on the reference evaluator")
    parser.add_argument("--device", type=int, default=2, help="how many to run on the simulator")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    simulator = os.environ.get("FRIT_TEST_DEVICE", "sim")
    failed = 0
    for device, count in (("ref", options.ref), (simulator if simulator.startswith("sim") else "sim", options.device)):
        for with_kinks in (False, True):
            kind = "with kinks" if with_kinks else "smooth"
            seeds = range(options.seed, options.seed + count)
            wrong = {seed: found for seed in seeds if (found := faults(seed, device, with_kinks))}
            for seed, found in wrong.items():
                print(f"seed {seed}, {kind}, on {device}: {found[0]}")
            print(f"{device}, {kind}: {count - len(wrong)} of {count} agree", flush=True)
            failed += len(wrong)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
