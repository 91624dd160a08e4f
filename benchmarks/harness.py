"""Timing, peak memory, the search for a peer's cheapest setting, and the table."""

import json
import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

CLOSE = 1e-4  # both sides must get this near the optimum
PATIENCE = 50  # times our own time, before a peer may be stopped short of the optimum
_FOUND = Path(__file__).with_name(".settings.json")


@dataclass
class Run:
    """One side of a comparison. With `short`, it was stopped before the optimum.

    `serial` is the time with `n_jobs=1`.
    """

    seconds: float
    objective: float | None = None
    accuracy: float | None = None
    megabytes: float | None = None
    setting: str = ""
    short: bool = False
    serial: float | None = None


def timed(work, repeats=5, enough=2.0):
    """The shortest time of a few calls (fewer, if they are slow), and the last result."""
    times = []
    while len(times) < repeats and sum(times) < enough:
        result = None  # so that two results are never in memory at once
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes():
    """The most resident memory that this process has had. Linux only."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def isolated(function, *args):
    """Call a function in a fresh process, so that its memory and threads are its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *args).result()


def remembered(key, search):
    """The result of a slow search for settings, kept between runs. Times are never kept."""
    found = json.loads(_FOUND.read_text()) if _FOUND.exists() else {}
    if key not in found:
        found[key] = search()
        _FOUND.write_text(json.dumps(found, indent=1))
    return found[key]


def cheapest(settings, attempt, patience):
    """The quickest (setting, iterations, whether it got there) among a peer's settings.

    `attempt(setting, iterations)` returns its time and whether it got close enough. Iterations
    double, then bisect to within a tenth. A setting is dropped once it is slower than the best.
    """
    best, longest = (patience, None), None
    for setting in settings:
        low, high = 0, 1
        while not (tried := attempt(setting, high))[1] and tried[0] < best[0] and high < 1 << 20:
            low, high = high, 2 * high
        seconds, close = tried
        if not close:
            longest = longest or [setting, high, False]
            continue
        while high - low > max(1, high // 10):
            took, close = attempt(setting, middle := (low + high) // 2)
            if close:
                high, seconds = middle, took
            elif took > best[0]:
                break
            else:
                low = middle
        if seconds < best[0] or best[1] is None:
            best = seconds, [setting, high, True]
    return best[1] or longest


def show(title, rows):
    """Print a Markdown table from (work, our run, the peer's run), without its empty columns."""
    rows = list(rows)
    table = [_cells(*row) for row in rows]
    if len(rows) > 2:
        ratios = [peer.seconds / ours.seconds for _, ours, peer in rows]
        table.append({"work": "geometric mean", "speed-up": f"{geometric_mean(ratios):.1f}×"})
        if all(ours.serial for _, ours, _ in rows):
            serial = geometric_mean(peer.seconds / ours.serial for _, ours, peer in rows)
            table[-1]["`n_jobs=1`"] = f"{serial:.1f}×"
    columns = [name for name in table[0] if any(row.get(name) for row in table)]
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in table)]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cells(work, ours, peer):
    over = "> " * peer.short
    cells = {"work": work, "ours": as_time(ours.seconds), "peer": over + as_time(peer.seconds)}
    for name, seconds in (("speed-up", ours.seconds), ("`n_jobs=1`", ours.serial)):
        cells[name] = f"{over}{peer.seconds / seconds:.1f}×" if seconds else ""
    for name, field, form in (
        ("peak MB", "megabytes", ".0f"),
        ("objective", "objective", ".7g"),
        ("accuracy", "accuracy", ".4f"),
    ):
        values = [getattr(run, field) for run in (ours, peer)]
        cells[name] = "" if None in values else " / ".join(format(v, form) for v in values)
    return cells | {"peer's setting": peer.setting}


def as_time(seconds):
    """To three figures."""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
