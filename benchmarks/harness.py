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
_FOUND = Path(__file__).with_name(".settings.json")


@dataclass
class Run:
    """One side of a comparison. With `short`, it was stopped before the optimum."""

    seconds: float
    objective: float | None = None
    accuracy: float | None = None
    megabytes: float | None = None
    setting: str = ""
    short: bool = False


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


def cheapest(settings, attempt, patience=60.0):
    """The quickest (setting, iterations, whether it got there) among a peer's settings.

    `attempt(setting, iterations)` returns its time and whether it got close enough. Iterations
    double, then bisect to within a tenth. A setting is dropped once it is slower than the best.
    """
    best, longest = (patience, None), None
    for setting in settings:
        low, high = 0, 1
        while not (tried := attempt(setting, high))[1] and tried[0] < best[0] and high < 1 << 16:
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
    """Print a Markdown table from (work, our run, the peer's run), a row at a time."""
    print(f"\n### {title}\n")
    print("| work | ours | peer | speed-up | peak MB | objective | accuracy | peer's setting |")
    print("| --- " * 8 + "|", flush=True)
    ratios = []
    for work, ours, peer in rows:
        ratios.append(peer.seconds / ours.seconds)
        over = "> " * peer.short
        cells = [work, _time(ours.seconds), over + _time(peer.seconds), f"{over}{ratios[-1]:.1f}×"]
        for field, form in (("megabytes", ".0f"), ("objective", ".7g"), ("accuracy", ".4f")):
            values = [getattr(run, field) for run in (ours, peer)]
            cells.append("" if None in values else " / ".join(format(v, form) for v in values))
        print("|", " | ".join([*cells, peer.setting]), "|", flush=True)
    if len(ratios) > 2:
        print(f"| geometric mean | | | {geometric_mean(ratios):.1f}× | | | | |", flush=True)


def _time(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
