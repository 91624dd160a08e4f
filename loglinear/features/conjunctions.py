"""Evaluate terms: each template once for each distinct token, then `at` and `*` on keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.engine.rows import ONES, SparseRows, stack
from loglinear.engine.threads import map_ahead
from loglinear.features import combinations
from loglinear.features.index import Namer, Vocabulary
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate, Term

_ENTRIES_AT_ONCE = 1 << 16
_TOO_MANY = f"a conjunction may give at most {combinations.MAX_COMBINATIONS:,} features"
_NONE = np.empty(0, np.int64)


@dataclass
class _Atoms:
    """What the templates gave. `tables` has runs of atoms: names, and their codes if any."""

    tables: list[tuple[Names, Array | None]]
    values: Array
    slots: Array
    firsts: Array  # the first slot of each leaf

    def keys_and_powers(self) -> Array:
        runs = []
        for names, codes in self.tables:
            keyed = names.keys_and_powers()
            runs.append(keyed if codes is None else keyed.take(codes, axis=1))
        return runs[0] if len(runs) == 1 else np.concatenate(runs, axis=1)

    @cached_property
    def names(self) -> Names:
        runs = [names if codes is None else names.picked(codes) for names, codes in self.tables]
        return runs[0] if len(runs) == 1 else Names.joined(runs)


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
        self.factors[self.factors[:, 2] == self.reach, 2] = -1  # no literal
        self.heads, self.spans = np.array(heads), offsets([len(term.factors) for term in terms])
        self.depth = 1 + 2 * max(len(term.factors) for term in terms)
        self.joint = any(leaf.kind == "joint" for leaf in self.leaves)
        kinds = [(leaf.kind != "window", leaf.kind == "joint") for leaf in self.leaves]
        self.kinds = np.array(kinds, bool).reshape(-1, 2)
        self.pooled = any(pooled for pooled, _ in kinds)
        starts = sorted(self.fixed[head] for head in heads)
        self.overlapping = any(later.startswith(start) for start, later in pairwise(starts))

    def rows(self, sites: Sites, vocabulary: Vocabulary) -> SparseRows:
        """A row for each site or, if the terms are joint, for each site and label."""
        choices = len(sites.labels) if self.joint and sites.candidates is None else 1
        atoms = self._atoms(sites)
        values, slots, firsts = atoms.values, atoms.slots, atoms.firsts
        distinct = sites.distinct[1] if self.pooled else _NONE
        bounds = sites.bounds if sites.candidates is None else np.arange(len(sites) + 1)
        window = self.factors, self.kinds, firsts, self.reach, choices, distinct, bounds
        keyed, terms = atoms.keys_and_powers(), len(self.heads)

        def compose(span: tuple[int, int]) -> tuple[SparseRows, Namer]:
            rows = (span[1] - span[0]) * choices
            located, starts = np.empty((len(self.factors), rows), np.int64), _NONE
            combinations.locate(*window, span[0], located)
            if len(slots):
                starts = np.empty(rows * terms + 1, np.int64)
                if (row := combinations.count(self.spans, located, slots, starts)) >= 0:
                    label = "*".join(leaf.label for leaf in self.leaves)
                    raise sites.error(label, span[0] + row // choices, _TOO_MANY)
            indptr = starts[::terms].copy() if len(slots) else np.arange(0, rows * terms + 1, terms)
            keys = np.empty(indptr[-1], np.int64)
            amounts = np.empty(len(keys)) if len(values) else ONES
            tables = self.heads, self.spans, self.factors, located, slots, starts
            combinations.compose(*tables, keyed, values, keys, amounts)

            def namer(new: Array) -> tuple[Array, Array]:
                combinations.spell(
                    *tables, new, pieces := np.full((len(new), self.depth), self.reach)
                )
                data, ends = atoms.names.take(pieces.ravel())
                return data, ends[:: self.depth]

            return SparseRows(indptr, keys, amounts), namer

        step = max(1, _ENTRIES_AT_ONCE // (choices * terms))
        spans = cut(len(sites), step)
        # An attribute repeats in a row only if one call, or two terms, can give the same name.
        repeats = self.overlapping or (len(slots) and (slots[1:] - slots[:-1]).max() > 1)
        return intern(compose, spans, vocabulary, sites.threads, bool(repeats))

    def _atoms(self, sites: Sites) -> _Atoms:
        """Strings come first, to be packed in one go, and then what came in bulk."""
        outputs = [leaf.outputs(sites) for leaf in self.leaves]
        strings, bulk, firsts = self.fixed[:], [], np.empty(len(outputs), np.int64)
        slots = atoms = len(strings)
        uneven, weighted = [], []  # with where they start: sizes other than 1, and values
        for leaf in sorted(range(len(outputs)), key=lambda leaf: _in_bulk(outputs[leaf])):
            found, sizes, values, codes = output = outputs[leaf]
            firsts[leaf] = slots
            if sizes is not None and not _all_ones(sizes):
                uneven.append((slots, sizes))
            if len(values):
                weighted.append((atoms, values))
            if isinstance(found, list) and codes is None:
                strings += found
            else:
                bulk.append((output.table(), codes))
            atoms += (features := output.features)
            slots += features if sizes is None else len(sizes)
        bounds = offsets(_ones_but(uneven, slots, np.int64)) if uneven or weighted else _NONE
        values = _ones_but(weighted, atoms, float) if weighted else ONES
        return _Atoms([(Names.of(strings), None), *bulk], values, bounds, firsts)


def _in_bulk(outputs: Outputs) -> bool:
    return isinstance(outputs.names, Names) or outputs.codes is not None


def _all_ones(sizes: list[int] | Array) -> bool:
    return sizes.count(1) == len(sizes) if isinstance(sizes, list) else bool((sizes == 1).all())


def _ones_but(runs: Sequence[tuple[int, Any]], size: int, dtype: Any) -> Array:
    result = np.ones(size, dtype)
    for start, run in runs:
        result[start : start + len(run)] = run
    return result


def cut(size: int, step: int) -> list[tuple[int, int]]:
    """Spans of at most `step` that cover `size` sites; one even if there are none."""
    return [(0, size)] if size <= step else list(pairwise([*range(0, size, step), size]))


def intern(
    keyed: Callable[[tuple[int, int]], tuple[SparseRows, Namer]],
    spans: Sequence[tuple[int, int]],
    vocabulary: Vocabulary,
    threads: int,
    repeats: bool = True,
) -> SparseRows:
    """Make rows of keys for each span, in threads, and turn the keys into ids, in order."""
    growing = vocabulary.growing

    def to_ids(rows: SparseRows, namer: Namer) -> SparseRows:
        rows = SparseRows(rows.indptr, vocabulary.ids(rows.ids, namer), rows.values)
        rows = rows if growing else rows.known()
        return rows.merged() if repeats or vocabulary.hashed else rows

    if len(spans) == 1:
        return to_ids(*keyed(spans[0]))
    if growing:
        return stack([to_ids(*made) for made in map_ahead(keyed, spans, threads)])
    return stack(list(map_ahead(lambda span: to_ids(*keyed(span)), spans, threads)))
