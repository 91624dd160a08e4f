"""Large data, on generated Zipfian corpora: growth with size, spilling, and a second worker.

    python benchmarks/scale.py [ROW ...] [--shrink FACTOR]

Each case runs in a fresh process, after a small fit that loads the kernels. Memory is the peak
resident size over what the process held before the fit, without any processes that run
templates. This needs Linux.
"""

import argparse
import ctypes
import functools
import itertools
import multiprocessing
import pickle
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from loglinear import CRF, MaxEnt
from loglinear.features import Column, Words

PARTS = 8  # at 1×, which has the examples, tokens and labels of 20newsgroups or conll2000
_LETTERS = np.array(list(itertools.product(range(97, 113), repeat=3)), np.uint8)


def zipf(random, shape):
    """Ranks whose frequency falls as (rank + 30)^−1.5. As in real text, new ones never run out."""
    return np.minimum(30 / (1 - random.random(shape)) ** 2 - 30, 2**40).astype(np.int64)


def spelt(ranks):
    """Six letters and a space for each rank."""
    halves = _LETTERS.view("V3").ravel()
    words = np.empty(ranks.shape, [("head", "V3"), ("tail", "V3"), ("space", "u1")])
    words["head"], words["tail"], words["space"] = (
        halves[ranks % 4096],
        halves[ranks >> 12 & 4095],
        32,
    )
    return words.tobytes().decode()


def documents(part):
    """Texts with one of 20 topics, which moves a tenth of their words."""
    random, count, length = np.random.default_rng(part), 11_314 // PARTS, 290
    topics, ranks = random.integers(0, 20, count), zipf(random, (count, length))
    ranks[:, : length // 10] += 25 * topics[:, None]
    text, size = spelt(ranks), 7 * length
    return [(text[n * size : (n + 1) * size], topic) for n, topic in enumerate(topics.tolist())]


def sentences(part):
    """Tokens of a word and one of 44 classes. One of 22 tags follows from neighbouring classes."""
    random, count, length = np.random.default_rng(part), 8_936 // PARTS, 24
    ranks = zipf(random, count * length)
    classes = np.log2(ranks * 2654435761 % 4099 + 1) ** 3 // 40
    tags = (classes // 2 + np.roll(classes, 1) % 3 + (random.random(len(ranks)) < 0.05)) % 22
    names = np.array([f"C{n}" for n in range(44)], object)
    tokens = list(zip(spelt(ranks).split(), names[classes.astype(int)], strict=True))
    tags = names[tags.astype(int)].tolist()
    return [(tokens[n : n + length], tags[n : n + length]) for n in range(0, len(tags), length)]


def tagger(**options):
    """The 19 templates that are usual for chunking."""
    word, kind = Column(0), Column(1)
    pair = kind * kind.at(1)
    features = [
        word.at(-2, -1, 0, 1, 2),
        (word * word.at(1)).at(-1, 0),
        kind.at(-2, -1, 0, 1, 2),
        pair.at(-2, -1, 0, 1),
        (pair * kind.at(2)).at(-2, -1, 0),
    ]
    return CRF(features, **options)


CORPORA = {"text": (documents, functools.partial(MaxEnt, [Words()])), "tags": (sentences, tagger)}


def examples(corpus, parts):
    return itertools.chain.from_iterable(map(CORPORA[corpus][0], parts))


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def batch_bytes(batches, _):
    return (sum(len(pickle.dumps(batch, 5)) for batch in batches),)


def timed_fit(corpus, X, y, iterations, weigh=False, **options):
    """Seconds in all and for the median iteration, which is one pass and the solver's step."""
    times, found = [], {}

    def tick(step):
        times.append(time.perf_counter())
        return step.iteration == iterations

    def weigh_data(objective):
        found["data"] = objective.sum(batch_bytes)[0]

    model = CORPORA[corpus][1](callback=tick, **options)
    if weigh:
        model._select = weigh_data
    start = time.perf_counter()
    model.fit(X, y)
    found |= {"total": time.perf_counter() - start, "pass": statistics.median(np.diff(times))}
    return found | {"weights": len(model.weights_), "solver": model.result_.solver}


def on_one_machine(corpus, parts, iterations, **options):
    def fit(parts, iterations, **options):
        X, y = itertools.tee(examples(corpus, range(parts)))
        X, y = (pair[0] for pair in X), (pair[1] for pair in y)
        return timed_fit(corpus, X, y, iterations, **options)

    fit(1, 2, **options | {"hash_bits": 8})
    ctypes.CDLL(None).malloc_trim(0)  # or the fit could hide in what the first one freed
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = resident("VmRSS")
    return fit(parts, iterations, **options) | {"peak": resident("VmHWM") - before}


def on_a_cluster(workers, parts, iterations):
    import dask.bag
    from distributed import Client, LocalCluster

    def fit(parts, partitions, iterations):
        seeds = dask.bag.from_sequence(range(parts), npartitions=partitions)
        pairs = seeds.map_partitions(functools.partial(examples, "tags"))
        return timed_fit("tags", pairs.pluck(0), pairs.pluck(1), iterations)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free port
    with LocalCluster(n_workers=workers, silence_logs=50, **options) as cluster, Client(cluster):
        fit(2, 2, 2)
        return fit(parts, 8, iterations)


def fresh(function, *args, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **options).result()


def show(row, case, result, verdict=""):
    peak = f"{result['peak'] / 2**20:,.0f} MB" if "peak" in result else ""
    cells = f"{result['weights']:,}", f"{result['total']:.1f} s", f"{result['pass']:.3f} s", peak
    print("|", " | ".join([row, case, *cells, verdict]), "|", flush=True)


def growth(row, corpus, parts):
    """Floor: within 1.5× of linear. Target: 1.2×."""
    smaller = {}
    for size, iterations in ((1, 16), (10, 8), (100, 4)):
        result = fresh(on_one_machine, corpus, parts(size), iterations, solver="lbfgs")
        each = {key: result[key] / parts(size) for key in ("pass", "peak")}
        verdict = "; ".join(
            f"against linear from {base}×: time {each['pass'] / old['pass']:.2f}, "
            f"memory {each['peak'] / old['peak']:.2f}"
            for base, old in smaller.items()
        )
        show(row, f"{size}×, {iterations} iterations", result, verdict)
        smaller[size] = each


def spill(row, corpus, size, parts):
    """Floor: the budget held, at most 3× slower. Target: 1.5×.

    Hashing keeps the model small, so that all of the fit's memory can be set against the budget.
    """
    fit = functools.partial(fresh, on_one_machine, corpus, parts(size), hash_bits=12)
    budget = fit(2, weigh=True, solver="lbfgs")["data"] // 4
    cases = [("20 L-BFGS iterations", 20, "lbfgs")]
    if corpus == "text":  # in memory, the default solver is one that cannot work from a file
        cases.append(("to tol", None, "auto"))
    for name, iterations, solver in cases:
        held, spilled = (fit(iterations, solver=solver, memory=limit) for limit in (None, budget))
        show(row, f"{size}×, {name}, in memory ({held['solver']})", held)
        verdict = (
            f"{spilled['total'] / held['total']:.2f}× the time in all, "
            f"{spilled['peak'] / budget:.2f} of the budget"
        )
        case = f"{size}×, {name}, budget {budget / 2**20:.0f} MB ({spilled['solver']})"
        show(row, case, spilled, verdict)


def workers(row, parts):
    """Floor: 1.4× faster. Target: 1.8×."""
    one, two = (fresh(on_a_cluster, count, parts(10), 20) for count in (1, 2))
    show(row, "10×, 20 iterations, one worker", one)
    verdict = (
        f"{one['total'] / two['total']:.2f}× faster in all, {one['pass'] / two['pass']:.2f}× a pass"
    )
    show(row, "10×, 20 iterations, two workers", two, verdict)


ROWS = {
    "growth-text": functools.partial(growth, corpus="text"),
    "growth-tags": functools.partial(growth, corpus="tags"),
    "spill-text": functools.partial(spill, corpus="text", size=10),
    "spill-tags": functools.partial(spill, corpus="tags", size=15),
    "workers": workers,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--shrink", type=float, default=1, help="divide every size by this")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no row is named {unknown.pop()}; choose from {', '.join(ROWS)}")
    print("| row | case | weights | in all | an iteration | peak memory | result |")
    print("| --- " * 7 + "|")
    for row in args.rows or ROWS:
        ROWS[row](row, parts=lambda size: max(1, round(size * PARTS / args.shrink)))


if __name__ == "__main__":
    main()
