"""A chain pruned to the labels that are alive, so that a token's cost does not depend on K.

Its scores are one column: a cell for each live label of each site, and then one for each pair of
live labels at consecutive sites. A label of probability p below τ is kept p / τ of the time, and
then scores log(τ / p) more. So the dead labels' share of Z is sampled, not lost.
"""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, offsets, round_up
from loglinear.engine.jit import inline, kernel
from loglinear.engine.picking import Picks
from loglinear.engine.vectors import LANES, exp, item, load, store, total, zeros16
from loglinear.structures.base import Scores

# τ is the first times the root of 1 − p(gold), taken as at least the second. So a sure token still
# has rivals, which a long step would raise. The time varies little from 0.03 to 0.1.
_ALIVE, _SURE = 0.04, 1e-5
_LARGEST = 200.0  # of a score, so that a product of three exponentials stays within float64


class Trellis(NamedTuple):
    """Where each example's sites start, each site's cells, and those of the pairs that lead to it.

    The pairs are in order of their first label.
    """

    bounds: Array
    starts: Array
    pairs: Array

    def tilted(self, base: Array, centre: Array, change: Array, weights: Array) -> float:
        """Σ s · log Z at base + change, less centre · change. It overwrites `change` with the
        gradient of that, which is s · the marginals less the centre."""
        sizes = round_up(len(base)), self.starts[-1], self.starts[-1], self.bounds[-1]
        return float(_tilted(self, (base, centre, change), weights, tuple(map(np.empty, sizes))))


class Live(NamedTuple):
    """The live `labels` of a trellis, and the share of the time that each would be kept."""

    trellis: Trellis
    labels: Array
    shares: Array

    @classmethod
    def of(cls, residuals: Scores, weights: Array, gold: Array) -> "Live":
        """From s · (μ − gold). A gold label is always alive."""
        nodes, _, bounds, _ = residuals
        each = weights.repeat(np.diff(bounds))
        wrong = np.maximum(-nodes[np.arange(len(nodes)), gold], _SURE * each)
        taus = _ALIVE * np.sqrt(each * wrong)  # times s
        scales = np.divide(1, taus, np.zeros(len(taus)), where=taus > 0)
        sizes, room = np.empty(len(nodes), np.int64), len(nodes) * round(1 / _ALIVE + 3)
        labels, shares = np.empty(room, np.int64), np.empty(room)
        count = _sample(nodes, gold, scales, (sizes, labels, shares))
        before = np.roll(sizes, 1)
        before[bounds[bounds < len(sizes)]] = 0
        trellis = Trellis(bounds, offsets(sizes), offsets(before * sizes) + count)
        return cls(trellis, labels[:count], shares[:count])

    def picks(self, scores: Scores, links: Array) -> tuple[Picks, Picks]:
        """The cells of the nodes and of the edges that the column takes.

        `links` is `Links.table`. A label with no rival and a pair with no link are left at 0.
        """
        nodes, edges = scores[:2]
        sizes = np.diff(self.trellis.starts)
        places = np.flatnonzero((sizes > 1).repeat(sizes))
        sites = np.arange(len(sizes)).repeat(sizes)[places]
        found = np.empty((3, self.trellis.pairs[-1]), np.uint32)
        count = _linked(self.trellis, self.labels, links, found)
        rows, columns, pairs = found[:, :count]
        return (
            Picks(sites, self.labels[places], places.astype(np.uint32), nodes.shape),
            Picks(rows * (len(edges) > 1), columns, pairs.copy(), edges.shape),
        )

    def column(self, scores: Scores, picks: tuple[Picks, Picks]) -> Array:
        """The scores of the trellis."""
        column = np.zeros(self.trellis.pairs[-1], scores.nodes.dtype)
        for table, some in zip(scores[:2], picks, strict=True):
            column[some.places] = table.ravel()[some.cells]
        column[: len(self.shares)] -= np.log(self.shares)
        return column


@kernel
def _sample(nodes: Array, gold: Array, scales: Array, out: tuple[Array, Array, Array]) -> int:
    """Systematic sampling: a label is kept whenever the running sum of shares passes an integer."""
    (sizes, labels, shares), width, count, owed = out, nodes.shape[1], 0, 0.5
    for t in range(len(nodes)):
        first = count
        for strip in range(0, width, LANES):
            more = total(load(nodes, t * width + strip, zeros16(nodes))) * scales[t]
            if owed + more < 1 and not strip <= gold[t] < strip + LANES:
                owed += more
                continue
            for k in range(strip, strip + LANES):
                share = 1.0 if k == gold[t] else min(item(nodes, t * width + k) * scales[t], 1.0)
                owed += share if share > 0 else 0.0
                if owed >= 1 and count < len(labels):
                    labels[count], shares[count] = k, share
                    count, owed = count + 1, owed - 1
        sizes[t] = count - first
    return count


@kernel
def _linked(trellis: Trellis, labels: Array, links: Array, out: Array) -> int:
    """The site, the link and the place of each pair that is a link and has a rival."""
    count, (_, starts, pairs) = 0, trellis
    for t in range(1, len(starts) - 1):
        place = pairs[t]
        for j in range(starts[t - 1], starts[t] if pairs[t + 1] - place > 1 else 0):
            for cell in range(starts[t], starts[t + 1]):
                link = item(links, item(labels, j) * len(links) + item(labels, cell))
                out[0, count], out[1, count], out[2, count] = t, link, place
                count, place = count + (link >= 0), place + 1
    return count


@inline
def _forward_backward(
    trellis: Trellis, weights: Array, work: tuple[Array, ...], out: Array
) -> float:
    """α sums to 1 at each site, after division by its mass, and β carries the weight s."""
    (bounds, starts, pairs), (factors, alpha, beta, masses), log_z = trellis, work, 0.0
    for i in range(len(weights)):
        for t in range(bounds[i], bounds[i + 1]):
            lo, n, mass = starts[t], starts[t + 1] - starts[t], 0.0
            m = lo - starts[t - 1] if t > bounds[i] else 0
            for k in range(n):
                arriving = 0.0 if m else 1.0
                for j in range(m):
                    arriving += item(alpha, lo - m + j) * item(factors, pairs[t] + j * n + k)
                alpha[np.uintp(lo + k)] = arriving = arriving * item(factors, lo + k)
                beta[np.uintp(lo + k)] = weights[i]
                mass += arriving
            masses[t], scale, log_z = mass, 1 / mass, log_z + weights[i] * np.log(mass)
            for k in range(n):
                alpha[np.uintp(lo + k)] *= scale
        for t in range(bounds[i + 1] - 1, bounds[i] - 1, -1):
            lo, n, scale = starts[t], starts[t + 1] - starts[t], 1 / masses[t]
            m = lo - starts[t - 1] if t > bounds[i] else 0
            for k in range(n):
                out[np.uintp(lo + k)] = item(alpha, lo + k) * item(beta, lo + k)
                beta[np.uintp(lo + k)] *= item(factors, lo + k) * scale
            for j in range(m):
                leaving, past = 0.0, item(alpha, lo - m + j)
                for k in range(n):
                    onward = item(factors, pairs[t] + j * n + k) * item(beta, lo + k)
                    out[np.uintp(pairs[t] + j * n + k)] = past * onward
                    leaving += onward
                beta[np.uintp(lo - m + j)] = leaving
    return log_z


@kernel
def _tilted(
    trellis: Trellis, columns: tuple[Array, ...], weights: Array, work: tuple[Array, ...]
) -> float:
    (base, centre, change), factors, linear = columns, work[0], 0.0
    for cell in range(len(base)):
        factors[cell] = min(max(np.float64(base[cell]) + change[cell], -_LARGEST), _LARGEST)
        linear += np.float64(centre[cell]) * change[cell]
    for at in range(0, len(factors), LANES):
        store(factors, at, exp(load(factors, at, zeros16(factors))))
    log_z = _forward_backward(trellis, weights, work, change)
    for cell in range(len(base)):
        change[cell] -= centre[cell]
    return log_z - linear
