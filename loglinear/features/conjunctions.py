"""Evaluate terms: each template once for each distinct token, then `at` and `*` on keys."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.engine.jit import kernel
from loglinear.engine.modular import multiply_add
from loglinear.engine.rows import ONES, Rows, stack
from loglinear.engine.threads import map_ahead
from loglinear.features.index import Namer, Vocabulary
from loglinear.features.names import Names
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate, Term

MAX_COMBINATIONS = 1 << 24  # of one conjunction at one site
_ENTRIES_AT_ONCE = 1 << 17
_NONE = np.empty(0, np.int64)


class Conjunctions:
    """Terms with their literals spelt out, compiled to tables for the kernel.

    An *atom* is a piece of a name: a literal, an out-of-range marker, or a name that a template
    yielded. A *slot* is the run of atoms from one call of a template.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        factors = [factor for term in terms for factor in term.factors]
        self.leaves: list[FeatureTemplate] = list({id(leaf): leaf for leaf, _ in factors}.values())
        self.reach = max((abs(offset) for _, offset in factors), default=0)
        self.fixed = [f"_B{n:+d}" for n in range(-self.reach, self.reach + 1)]
        self.fixed[self.reach] = ""  # the empty atom sits between the markers
        literals = {"": self.reach}
        for text in (text for term in terms for text in term.literals or ()):
            if literals.setdefault(text, len(self.fixed)) == len(self.fixed):
                self.fixed.append(text)
        leaves = {id(leaf): number for number, leaf in enumerate(self.leaves)}
        rows, heads = [], []
        for term in terms:
            head, *after = (literals[text] for text in term.literals or ())
            heads.append(head)
            pairs = zip(term.factors, after, strict=True)
            rows += [(leaves[id(leaf)], offset, literal) for (leaf, offset), literal in pairs]
        self.factors = np.array(rows, np.int64).reshape(-1, 3)
        self.heads, self.spans = np.array(heads), offsets([len(term.factors) for term in terms])
        self.depth = 1 + 2 * max(len(term.factors) for term in terms)
        self.joint = any(leaf.kind == "joint" for leaf in self.leaves)
        starts = sorted(self.fixed[head] for head in heads)
        self.overlapping = any(later.startswith(start) for start, later in pairwise(starts))

    def rows(self, sites: Sites, vocabulary: Vocabulary) -> Rows:
        """A row for each site or, if the terms are joint, for each site and label."""
        choices = len(sites.labels) if self.joint and sites.candidates is None else 1
        atoms, values, slots, leaves = self._atoms(sites, choices)
        bounds = sites.bounds if sites.candidates is None else np.arange(len(sites) + 1)
        tables = self.heads, self.spans, self.factors, leaves, self.reach, choices
        arguments = *tables, sites.distinct[1], bounds, slots, *atoms.keys_and_powers(), values

        def compose(span: tuple[int, int]) -> tuple[Rows, Namer]:
            indptr = np.empty((span[1] - span[0]) * choices + 1, np.int64)

            def run(room: int, wanted: Array = _NONE) -> tuple[Rows, Array]:
                keys, amounts = np.empty(room, np.int64), np.empty(room if len(values) else 0)
                pieces = np.empty((len(wanted) + 1, self.depth), np.int64)
                size = _compose(*arguments, *span, indptr, keys, amounts, wanted, pieces)
                if size < 0:
                    label = "*".join(leaf.label for leaf in self.leaves)
                    problem = f"a conjunction may give at most {MAX_COMBINATIONS:,} features"
                    raise sites.error(label, ~size, problem)
                if size > room > 0:
                    return run(size)
                return Rows(indptr, keys[:size], amounts[:size]), pieces[:-1]

            def namer(new: Array) -> tuple[Array, Array]:
                data, ends = atoms.take(run(0, new)[1].ravel())
                return data, ends[:: self.depth]

            return run(len(indptr) * len(self.heads))[0], namer

        step = max(1, _ENTRIES_AT_ONCE // (choices * len(self.heads)))
        spans = list(pairwise([*range(0, len(sites) or 1, step), len(sites)]))
        # An attribute repeats in a row only if one call, or two terms, can give the same name.
        repeats = self.overlapping or (slots[1:] - slots[:-1]).max() > 1
        return intern(compose, spans, vocabulary, sites.threads, bool(repeats))

    def _atoms(self, sites: Sites, choices: int) -> tuple[Names, Array, Array, Array]:
        names, slots, leaves = self.fixed[:], len(self.fixed), []
        uneven, weighted = [], []  # with where they start: sizes other than 1, and values
        for leaf in self.leaves:
            found, sizes, values = leaf.outputs(sites)
            leaves.append((slots, leaf.kind != "window", choices if leaf.kind == "joint" else 1))
            if sizes is not None:
                uneven.append((slots, sizes))
            if len(values):
                weighted.append((len(names), values))
            names += found
            slots += len(found if sizes is None else sizes)
        bounds = offsets(_ones_but(uneven, slots, np.int64)) if uneven else np.arange(slots + 1)
        values = _ones_but(weighted, len(names), float) if weighted else ONES
        return Names.of(names), values, bounds, np.array(leaves, np.int64).reshape(-1, 3)


def _ones_but(runs: Sequence[tuple[int, Any]], size: int, dtype: Any) -> Array:
    result = np.ones(size, dtype)
    for start, run in runs:
        result[start : start + len(run)] = run
    return result


def intern(
    keyed: Callable[[tuple[int, int]], tuple[Rows, Namer]],
    spans: Sequence[tuple[int, int]],
    vocabulary: Vocabulary,
    threads: int,
    repeats: bool = True,
) -> Rows:
    """Make rows of keys for each span, in threads, and turn the keys into ids, in order."""
    growing = vocabulary.growing

    def to_ids(rows: Rows, namer: Namer) -> Rows:
        rows = rows._replace(ids=vocabulary.ids(rows.ids, namer))
        rows = rows if growing else rows.known()
        return rows.merged() if repeats or vocabulary.hashed else rows

    ahead = 1 if len(spans) == 1 else threads
    if growing:
        return stack([to_ids(*made) for made in map_ahead(keyed, spans, ahead)])
    return stack(list(map_ahead(lambda span: to_ids(*keyed(span)), spans, ahead)))


@kernel
def _compose(
    heads: Array,
    spans: Array,
    factors: Array,
    leaves: Array,
    reach: int,
    choices: int,
    distinct: Array,
    bounds: Array,
    slots: Array,
    atom_keys: Array,
    powers: Array,
    values: Array,
    start: int,
    stop: int,
    indptr: Array,
    keys: Array,
    amounts: Array,
    wanted: Array,
    pieces: Array,
) -> int:
    """Write the key and value of every combination of atoms, while there is room; return how many.

    A factor is (leaf, offset, the literal after it). A leaf is (its first slot, whether it has
    slots for distinct tokens or for positions, slots for each). For the `wanted` entries, `pieces`
    receives the atoms that spell their names. Returns ~t if site t has too many combinations.
    """
    size = named = example = indptr[0] = 0
    for t in range(start, stop):
        while bounds[example + 1] <= t:
            example += 1
        first, last = bounds[example], bounds[example + 1] - 1
        for choice in range(choices):
            for term in range(len(heads)):
                combination, combinations = 0, 1
                while combination < combinations:
                    naming = named < len(wanted) and wanted[named] == size
                    key, amount = atom_keys[heads[term]], 1.0
                    rest, combinations = combination, 1
                    for f in range(spans[term], spans[term + 1]):
                        leaf, u, literal = factors[f, 0], t + factors[f, 1], factors[f, 2]
                        if first <= u <= last:
                            slot = distinct[u] if leaves[leaf, 1] else u
                            slot = leaves[leaf, 0] + slot * leaves[leaf, 2]
                            slot += choice if leaves[leaf, 2] > 1 else 0
                        else:
                            slot = reach + (u - first if u < first else u - last)
                        atom, count = slots[slot], slots[slot + 1] - slots[slot]
                        combinations *= count
                        if count == 0:
                            break
                        if count > 1:
                            if combinations > MAX_COMBINATIONS:
                                return ~t
                            atom, rest = atom + rest % count, rest // count
                        key = multiply_add(key, powers[atom], atom_keys[atom])
                        if literal != reach:
                            key = multiply_add(key, powers[literal], atom_keys[literal])
                        if len(values):
                            amount *= values[atom]
                        if naming:
                            place = 2 * (f - spans[term])
                            pieces[named, place + 1], pieces[named, place + 2] = atom, literal
                    if combinations and naming:
                        pieces[named, 0] = heads[term]
                        used = 2 * (spans[term + 1] - spans[term]) + 1
                        for place in range(used, pieces.shape[1]):
                            pieces[named, place] = reach
                        named += 1
                    if size < len(keys):
                        keys[size] = key
                        if len(values):
                            amounts[size] = amount
                    size += combinations > 0
                    combination += 1
            indptr[(t - start) * choices + choice + 1] = size
    return size
