"""The kernels of `Conjunctions`: every combination of atoms, as a key or as the pieces of a name.

A row is a site, or a site and a label. A *slot* is the run of atoms from one call of a template.
"""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.modular import multiply_add
from loglinear.engine.vectors import item

MAX_COMBINATIONS = 1 << 24  # of one conjunction at one site


class Terms(NamedTuple):
    """Term j starts with the literal `heads[j]`, and has the factors from spans[j] to spans[j + 1].

    A factor is (leaf, offset, the literal after it). A leaf's kind is whether its slots are for
    distinct tokens and not positions, and whether each of those has one for each label.
    """

    heads: Array
    spans: Array
    factors: Array
    kinds: Array
    reach: int  # the slot between those of the markers


class Window(NamedTuple):
    """The sites from `start`, with `choices` rows each. A leaf's slots start at `firsts`."""

    bounds: Array
    distinct: Array
    firsts: Array
    start: int
    choices: int


class Located(NamedTuple):
    """Factor f reads slot read[f, row], and slot s has the atoms from slots[s] to slots[s + 1].

    The combinations of a row and term j start at starts[row · terms + j], with the first factor's
    atom changing fastest. If every slot holds one atom, `slots` and `starts` are empty.
    """

    read: Array
    slots: Array
    starts: Array


@kernel
def locate(terms: Terms, window: Window, located: Array) -> None:
    """Fill in which slots are read. Past a sequence's ends lie those of the markers."""
    factors, kinds, reach = terms.factors, terms.kinds, terms.reach
    bounds, distinct, firsts, start, choices = window
    stop = start + located.shape[1] // choices
    lo = hi = 0  # the examples that have any of the sites
    for example in range(len(bounds) - 1):
        lo, hi = lo + (bounds[example + 1] <= start), hi + (bounds[example] < stop)
    for f in range(len(factors)):
        leaf, offset, out = factors[f, 0], factors[f, 1], located[f]
        base, pooled, each = firsts[leaf], kinds[leaf, 0], choices if kinds[leaf, 1] else 1
        for choice in range(choices):
            own = base + min(choice, each - 1)
            for t in range(max(start, -offset), min(stop, bounds[-1] - offset)):
                slot = item(distinct, t + offset) if pooled else t + offset
                out[np.uintp((t - start) * choices + choice)] = own + slot * each
            for example in range(lo, hi if offset else 0):
                first, last = bounds[example], bounds[example + 1] - 1
                for n in range(min(abs(offset), last + 1 - first)):
                    t, past = (last - n, offset - n) if offset > 0 else (first + n, offset + n)
                    if start <= t < stop:
                        out[np.uintp((t - start) * choices + choice)] = reach + past


@kernel
def count(spans: Array, where: Located) -> int:
    """Fill `starts`. Return a row that has too many combinations, or −1."""
    located, slots, starts = where
    at = starts[0] = 0
    for row in range(located.shape[1]):
        for term in range(len(spans) - 1):
            size = 1
            for f in range(spans[term], spans[term + 1]):
                size *= item(slots, located[f, row] + 1) - item(slots, located[f, row])
                if size > MAX_COMBINATIONS:
                    return row
            starts[at + 1] = starts[at] + size
            at += 1
    return -1


@inline
def _joined(key: int, atom: int, literal: int, atoms: Array) -> int:
    """The key of a name with an atom and a literal added. Row 1 of `atoms` holds the powers."""
    size = atoms.shape[1]
    key = multiply_add(key, item(atoms, size + atom), item(atoms, atom))
    if literal < 0:
        return key
    return multiply_add(key, item(atoms, size + literal), item(atoms, literal))


@kernel
def compose(
    given: Terms, where: Located, atoms: Array, values: Array, keys: Array, amounts: Array
) -> None:
    """The key and value of each combination, a factor at a time."""
    heads, spans, factors = given.heads, given.spans, given.factors
    located, slots, starts = where
    terms, rows = len(heads), located.shape[1]
    for term in range(terms):
        head, lo, hi = atoms[0, heads[term]], spans[term], spans[term + 1]
        if not len(slots):
            for row in range(rows):
                keys[np.uintp(row * terms + term)] = head
            for f in range(lo, hi):
                literal = factors[f, 2]
                for row in range(rows):
                    cell, atom = np.uintp(row * terms + term), item(located, f * rows + row)
                    keys[cell] = _joined(keys[cell], atom, literal, atoms)
            continue
        for row in range(rows):
            at, size = starts[row * terms + term], 1
            if at == starts[row * terms + term + 1]:
                continue
            keys[at] = head
            if len(values):
                amounts[at] = 1.0
            for f in range(lo, hi):
                first, last = slots[located[f, row]], slots[located[f, row] + 1] - 1
                for atom in range(last, first - 1, -1):  # the first overwrites what the rest read
                    for e in range(at, at + size):
                        source, to = np.uintp(e), np.uintp(e + (atom - first) * size)
                        keys[to] = _joined(keys[source], atom, factors[f, 2], atoms)
                        if len(values):
                            amounts[to] = amounts[source] * item(values, atom)
                size *= last - first + 1


@kernel
def spell(terms: Terms, where: Located, wanted: Array, pieces: Array) -> None:
    """For each `wanted` combination, rising, the atoms of its name. Blanks stay as they are."""
    heads, spans, factors = terms.heads, terms.spans, terms.factors
    located, slots, starts = where
    cell = 0
    for n in range(len(wanted)):
        while len(slots) and starts[cell + 1] <= wanted[n]:
            cell += 1
        row, term = divmod(cell if len(slots) else wanted[n], len(heads))
        pieces[n, 0], rest = heads[term], wanted[n] - starts[cell] if len(slots) else 0
        for f in range(spans[term], spans[term + 1]):
            atom, place = located[f, row], 2 * (f - spans[term]) + 1
            if len(slots):
                rest, chosen = divmod(rest, slots[atom + 1] - slots[atom])
                atom = slots[atom] + chosen
            pieces[n, place] = atom
            if factors[f, 2] >= 0:
                pieces[n, place + 1] = factors[f, 2]
