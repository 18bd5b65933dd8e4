"""Checks the cost model's order of configs against their time floors, or against their times on a GPU."""

import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor

from bench.driver import Device
from bench.floor import time_floor
from bench.program_timer import ProgramTimer
from bench.search import large_draw
from bench.sweep import schedules

CLEARLY = 1.1  # times another's figure
TUNED = 6  # the neighbours that `frit tune` tries


def count_pairs(figures: list[float]) -> tuple[int, int]:
    """Of the pairs that clearly differ, how many have the better one first, and how many there are."""
    pairs = [(a, b) for a, b in itertools.combinations(figures, 2) if max(a, b) > CLEARLY * min(a, b)]
    return sum(a < b for a, b in pairs), len(pairs)


def ranking(seed: int, count: int, gpu: str) -> int:
    timer = ProgramTimer(Device(gpu)) if gpu else None
    chosen, tuned, in_order, pairs = [], [], 0, 0
    with ThreadPoolExecutor() as pool:
        for drawn in (large_draw(seed, number) for number in range(count)):
            found = schedules(pool, drawn.program, drawn.arguments, timer.device.arch if timer else "sm_90").values()
            figures = [timer.time(each) if timer else time_floor(each).microseconds for each in found]
            chosen.append(figures[0] / min(figures))
            tuned.append(min(figures[: TUNED + 1]) / min(figures))
            right, compared = count_pairs(figures[1:])
            in_order, pairs = in_order + right, pairs + compared
    print(f"By {f'times on {timer.device.model}' if timer else 'time floors'}, of {count} programs:")
    print(f"The cost model orders {in_order} of the {pairs} pairs of configs that differ by over {CLEARLY} times.")
    for name, ratios in (("The chosen config", chosen), (f"The best of that and the first {TUNED} others", tuned)):
        near = sum(ratio <= CLEARLY for ratio in ratios)
        print(f"{name} is within {CLEARLY} of the best in {near}; the mean is {statistics.mean(ratios):.3f}.")
    return 0
