"""frit beside its peers on a GPU: a table and a plot."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

from bench.driver import Device
from bench.floor import time_floor
from bench.launches import compile_frit
from bench.plot import bar_chart
from bench.suite import Case
from bench.table import table

# Each has the share of the time that is left when its turn comes. torch.compile needs the most, so it is last.
PEERS = {"frit": 0.3, "copy": 0.2, "Triton": 0.4, "eager": 0.3, "torch.compile": 1.0}
FLOOR_SHARE = 0.2  # of the time, at most, for working out the floors
NO_TIME = "no time"
Outcome = float | str | None  # microseconds, a failure, or no such kernel


def work(device_name: str, peer: str, cases: list[Case], sender: Connection) -> None:
    from bench.peers import time_all

    for outcome in time_all(device_name, peer, cases):
        sender.send(outcome)


def run_peer(device_name: str, peer: str, cases: list[Case], deadline: float) -> list[Outcome]:
    """In a process of its own, since a kernel's fault spoils the whole context."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=work, args=(device_name, peer, cases, sender))
    worker.start()
    sender.close()
    outcomes: list[Outcome] = []
    rest = NO_TIME
    try:
        while len(outcomes) < len(cases) and receiver.poll(max(deadline - time.monotonic(), 0)):
            outcomes.append(receiver.recv())
    except EOFError:
        rest = "its process ended early"
    worker.kill()
    worker.join()
    return outcomes + [rest] * (len(cases) - len(outcomes))


def cell(outcome: Outcome, is_timed: bool) -> str:
    if isinstance(outcome, float):
        return f"{outcome:.2f}" if is_timed else "ok"
    return "" if outcome is None else NO_TIME if outcome == NO_TIME else "FAILED"


def verdict(times: dict[str, float]) -> list[str]:
    """frit's rate as a share of the copy's and of eager PyTorch's, and the fastest contender."""
    if "frit" not in times:
        return ["", "", ""]
    shares = [f"{times[peer] / times['frit']:.0%}" if peer in times else "" for peer in ("copy", "eager")]
    return [*shares, min(times.keys() - {"copy"}, key=lambda peer: times[peer])]


def floor_of(case: Case, deadline: float) -> Outcome:
    try:
        return time_floor(compile_frit(case)).microseconds if time.monotonic() < deadline else NO_TIME
    except RuntimeError as error:
        return str(error)


def over_floor(times: dict[str, float], floor: Outcome) -> list[str]:
    if not isinstance(floor, float):
        return ["", ""]
    return [f"{floor:.2f}", f"{times['frit'] / floor:.2f}" if "frit" in times else ""]


def compare(device_name: str, cases: list[Case], seconds: float, out: Path) -> int:
    device, end = Device(device_name), time.monotonic() + seconds
    # If time runs out, the middle sizes are the ones to lose.
    ends = {case.name: max(each.tokens for each in cases if each.name == case.name) for case in cases}
    queue = sorted(cases, key=lambda case: (case.tokens != ends[case.name], case.tokens))
    outcomes: dict[str, dict[str, Outcome]] = {case.label: {} for case in cases}
    deadline = time.monotonic() + FLOOR_SHARE * seconds
    with ThreadPoolExecutor(8) as pool:
        floors = dict(zip(queue, pool.map(lambda case: floor_of(case, deadline), queue), strict=True))
    for peer, share in PEERS.items():
        deadline = time.monotonic() + share * (end - time.monotonic())
        for case, outcome in zip(queue, run_peer(device_name, peer, queue, deadline), strict=True):
            outcomes[case.label][peer] = outcome

    rows, failures, rates = [], [], {}
    for case in cases:
        found = outcomes[case.label]
        times = {peer: value for peer, value in found.items() if isinstance(value, float)}
        shares = {peer: 100 * times["copy"] / times[peer] for peer in times if peer != "copy" and "copy" in times}
        if device.is_simulated:
            shares = dict.fromkeys(shares, 0)
        if case.tokens == ends[case.name]:
            rates[case.label] = shares
        cells = [cell(found[peer], not device.is_simulated) for peer in PEERS]
        timed = {} if device.is_simulated else times
        rows.append([case.label, *cells, *verdict(timed), *over_floor(timed, floors[case])])
        failures += [
            f"{peer}, {case.label}: {found[peer]}"[:500] for peer in PEERS if cell(found[peer], True) == "FAILED"
        ]

    title = "A dry run: results are checked, and nothing is timed" if device.is_simulated else device.model
    header = ["microseconds a call", *PEERS, "frit / copy's rate", "frit / eager's rate", "fastest"]
    header += ["floor on an H100", "frit / floor"]
    no_floor = sorted({f"No floor: {each}"[:500] for each in floors.values() if isinstance(each, str)})
    report = "\n\n".join([title, table(header, rows), *failures, *no_floor])
    out.with_suffix(".md").write_text(report + "\n")
    out.with_suffix(".svg").write_text(bar_chart(f"{title}: % of a copy's rate", rates))
    print(f"{report}\n\nWrote {out.with_suffix('.md')} and {out.with_suffix('.svg')}")
    return 1 if failures else 0
