"""Forward-backward for many labels, with a sequence in each lane of the vectors.

Pairs that are no link score 0, so M = exp(edges) is all ones plus a sparse S, and a step costs
K + the links. With eₜ = exp(nodes[t]), and zₜ such that αₜ sums to 1:

    αₜ = (αₜ₋₁ · M) ⊙ eₜ / zₜ        gₜ = M · βₜ₊₁        βₜ = gₜ ⊙ eₜ / zₜ
    p(yₜ) = αₜ ⊙ gₜ                   p(yₜ, yₜ₊₁) = αₜᵀ · βₜ₊₁ ⊙ M
"""

from typing import Any, NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, aligned_empty, aligned_zeros
from loglinear.engine.jit import inline, kernel
from loglinear.engine.tiles import from_lanes, to_lanes
from loglinear.engine.vectors import LANES, exp, item, load, maximum, store, total, zeros_as
from loglinear.structures.base import Scores
from loglinear.structures.links import Links

BATCH_SITES = 1024  # enough for each lane to be as long as a long sentence
_FEWEST_BUSY = 3  # lanes; with fewer, one sequence after another is as quick and takes less room


class _Schedule(NamedTuple):
    """Steps × lanes. A lane takes whole sequences, one after another."""

    sites: Array  # −1 where the lane is idle
    follows: Array  # 1 where a site follows that of the step before, and else 0
    weights: Array


class _Work(NamedTuple):
    """Every item is a vector. The first four have a row for each step."""

    alpha: Array  # times z
    emissions: Array
    shifts: Array  # the highest score, which the emissions leave out
    masses: Array  # z
    beta: Array
    future: Array  # g
    factors: Array  # S, which is of plain numbers if the edges are shared
    counts: Array


def marginals(scores: Scores, links: Links, weights: Array) -> Array:
    """See `Structure.marginals`."""
    nodes, edges, bounds, _ = scores
    schedule, cells = _schedule(bounds, weights, nodes.dtype)
    (steps, lanes), shared, dtype = schedule.sites.shape, len(edges) == 1, nodes.dtype
    row, size = nodes.shape[1] * lanes, edges.shape[1] * lanes
    work = _Work._make(
        [
            *aligned_empty((2, steps, row), dtype),
            *aligned_zeros((2, steps, lanes), dtype),
            *aligned_zeros((2, row), dtype),
            np.expm1(edges[0]) if shared else aligned_zeros((size,), dtype),
            aligned_zeros((size,), dtype),
        ]
    )
    _forward_backward((nodes, edges), links, schedule, work, (0,) * lanes)
    logs = np.log(work.masses.take(cells), dtype=float) + work.shifts.take(cells)
    examples = np.arange(len(weights)).repeat(np.diff(bounds))
    return np.bincount(examples, logs, len(weights))


def _schedule(bounds: Array, weights: Array, dtype: np.dtype[Any]) -> tuple[_Schedule, Array]:
    """The schedule, and each site's cell in it."""
    lengths, sites = np.diff(bounds), np.arange(bounds[-1])
    lanes = LANES if len(sites) >= _FEWEST_BUSY * lengths.max(initial=1) else 1
    firsts, loads = np.empty_like(lengths), np.zeros(lanes, np.int64)
    _pack(lengths, np.argsort(-lengths, stable=True), firsts, loads)
    cells = (firsts - bounds[:-1] * lanes).repeat(lengths) + sites * lanes
    shape = int(loads.max()) + 1, lanes  # an idle step ends every lane
    schedule = _Schedule(np.full(shape, -1), np.zeros(shape, dtype), np.zeros(shape, dtype))
    schedule.sites.put(cells, sites)
    schedule.follows.put(cells, sites > bounds[:-1].repeat(lengths))
    schedule.weights.put(cells, weights.repeat(lengths))
    return schedule, cells


@kernel
def _pack(lengths: Array, order: Array, firsts: Array, loads: Array) -> None:
    """Each sequence in turn goes to the emptiest lane."""
    for i in order:
        emptiest = 0
        for lane in range(len(loads)):
            emptiest = lane if loads[lane] < loads[emptiest] else emptiest
        firsts[i] = loads[emptiest] * len(loads) + emptiest
        loads[emptiest] += lengths[i]


@inline
def _own_factors(edges: Array, sites: Array, factors: Array, zero: Any) -> None:
    to_lanes(edges, sites, factors, zero)
    for at in range(0, len(factors), len(sites)):
        store(factors, at, exp(load(factors, at, zero)) - 1)


@inline
def _factor(factors: Array, e: int, shared: bool, zero: Any, lanes: int) -> Any:
    return zero + item(factors, e) if shared else load(factors, e * lanes, zero)


@inline
def _forward(
    tables: tuple[Array, Array], links: Links, schedule: _Schedule, work: _Work, lanes: Any
) -> None:
    (nodes, edges), n, labels = tables, len(lanes), len(links.entering) - 1
    zero, shared = zeros_as(nodes, lanes), len(edges) == 1
    mass = zero + 1
    for t in range(len(schedule.sites) - 1):
        alpha, emissions = work.alpha[t], work.emissions[t]
        before = work.alpha[t - 1] if t else emissions  # anything finite
        to_lanes(nodes, schedule.sites[t], emissions, zero)
        if not shared:
            _own_factors(edges, schedule.sites[t], work.factors, zero)
        shift = load(emissions, 0, zero)
        for k in range(labels):
            shift = maximum(shift, load(emissions, k * n, zero))
        scale, mass = load(schedule.follows, t * n, zero) / mass, zero
        for k in range(labels):
            store(emissions, k * n, exp(load(emissions, k * n, zero) - shift))
        for k in range(labels, nodes.shape[1]):
            store(alpha, k * n, zero)
        for k in range(labels):
            even = odd = zero  # two sums in turn, so that one need not wait for the other
            for m in range(item(links.entering, k), item(links.entering, k + 1)):
                factor = _factor(work.factors, item(links.numbers, m), shared, zero, n)
                even, odd = odd, even + factor * load(before, item(links.sources, m) * n, zero)
            message = ((even + odd) * scale + 1) * load(emissions, k * n, zero)
            store(alpha, k * n, message)
            mass += message
        store(work.shifts, t * n, shift)
        store(work.masses, t * n, mass)


@inline
def _backward(
    tables: tuple[Array, Array], links: Links, schedule: _Schedule, work: _Work, lanes: Any
) -> None:
    (nodes, edges), n, labels = tables, len(lanes), len(links.entering) - 1
    zero, shared, beta, counts = zeros_as(nodes, lanes), len(edges) == 1, work.beta, work.counts
    ahead = zero  # Σβ
    for t in range(len(schedule.sites) - 2, -1, -1):
        alpha, following = work.alpha[t], schedule.sites[t + 1]
        if not shared:
            _own_factors(edges, following, work.factors, zero)
        follows, mass = load(schedule.follows, (t + 1) * n, zero), load(work.masses, t * n, zero)
        share, drift = load(schedule.weights, t * n, zero) / mass, zero
        for j in range(labels):
            past, even, odd = load(alpha, j * n, zero), ahead, zero
            weighted = past * share * follows
            for e in range(item(links.leaving, j), item(links.leaving, j + 1)):
                onward = load(beta, item(links.targets, e) * n, zero)
                even, odd = odd, even + _factor(work.factors, e, shared, zero, n) * onward
                store(counts, e * n, load(counts, e * n, zero) + weighted * onward)
            future = (even + odd) * follows + (1 - follows)
            store(work.future, j * n, future)
            drift += past * future
        scale, ahead = 1 / drift, zero  # it is z but for rounding, which must not build up
        for k in range(labels):
            future = load(work.future, k * n, zero) * scale
            message = future * load(work.emissions[t], k * n, zero)
            store(beta, k * n, message)
            store(alpha, k * n, load(alpha, k * n, zero) * future * (share * mass))
            ahead += message
        from_lanes(alpha, schedule.sites[t], nodes, zero, False)
        if not shared:
            _own_marginals(edges, following, work, zero)
    if shared:
        for e in range(edges.shape[1]):
            edges[0, e] = total(load(counts, e * n, zero)) * (work.factors[e] + 1)
    else:  # no edge leads to the first step
        from_lanes(counts, schedule.sites[0], edges, zero, False)


@inline
def _own_marginals(edges: Array, sites: Array, work: _Work, zero: Any) -> None:
    for at in range(0, len(work.counts), len(sites)):
        store(work.factors, at, load(work.counts, at, zero) * (load(work.factors, at, zero) + 1))
        store(work.counts, at, zero)
    from_lanes(work.factors, sites, edges, zero, False)


@kernel
def _forward_backward(
    tables: tuple[Array, Array], links: Links, schedule: _Schedule, work: _Work, lanes: Any
) -> None:
    _forward(tables, links, schedule, work, lanes)
    _backward(tables, links, schedule, work, lanes)
