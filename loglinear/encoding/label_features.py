"""The matrix M from labels to their features."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.rows import SparseRows
from loglinear.features.conjunctions import Conjunctions
from loglinear.features.index import Index
from loglinear.features.sites import Sites
from loglinear.features.template import Term


class LabelFeatures(NamedTuple):
    """`matrices` has a row for each label, for each term of label templates, by the term's name.

    Their ids, which are the columns of the factored weights, number `names`.
    """

    names: Index
    matrices: dict[str, SparseRows]

    @classmethod
    def of(cls, terms: Iterable[Term], labels: Sequence[Hashable], names: Index) -> "LabelFeatures":
        """Run the templates, once for each label. `names` learns if it is growing."""
        sites = _Labels(labels, np.array([0, len(labels)]), [0], candidates=labels)
        matrices = {term.name: Conjunctions([term]).rows(sites, names) for term in terms}
        return cls(names.keeping(np.ones(len(names), bool)), matrices)

    def take(self, labels: Array) -> "LabelFeatures":
        """The rows of some labels."""
        return self._replace(matrices={t: rows.take(labels) for t, rows in self.matrices.items()})

    def undivided(self) -> bool:
        """Whether every term has every name, and so needs no list of its columns."""
        return all(0 < len(np.unique(m.ids)) == len(self.names) for m in self.matrices.values())


class _Labels(Sites):
    def place(self, site: int) -> str:
        return f"the label {self.items[site]!r:.60}"
