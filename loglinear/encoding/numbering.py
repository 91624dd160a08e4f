"""Bring portions that were encoded apart, in other processes, into one encoder's numbering."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loglinear.encoding.encoded import Encoded
from loglinear.encoding.encoder import Encoder
from loglinear.encoding.labels import numbered
from loglinear.engine.arrays import Array
from loglinear.engine.rows import sparse
from loglinear.features.index import Index
from loglinear.features.names import Names


class Met(NamedTuple):
    """The names in each family, and the labels, in the order that one encoder met them."""

    names: dict[int, Names]
    labels: list[Hashable]

    @classmethod
    def by(cls, encoder: Encoder) -> "Met":
        """What an encoder has met so far."""
        vocabularies = encoder.vocabularies.items()
        names = {family: some.packed() for family, some in vocabularies if isinstance(some, Index)}
        return cls(names, list(encoder.labels))

    def numbering(self, encoder: Encoder) -> "Numbering":
        """Their ids and numbers in another encoder, which learns those that are new to it."""
        ids = {f: encoder.vocabularies[f].ids_of(names) for f, names in self.names.items()}
        return Numbering(ids, numbered(encoder.labels, self.labels, encoder.learns))


class Numbering(NamedTuple):
    """New ids (or ABSENT) for the attributes of some families, and new numbers for the labels."""

    ids: Mapping[int, Array]
    labels: Array

    def apply(self, encoder: Encoder, encoded: Encoded) -> Encoded:
        """A portion, with the features of this encoder's extractors, in the new numbering."""
        labels = np.append(self.labels, -1)  # so that −1 stays −1
        allowed, limits = (
            rows and rows._replace(ids=labels[rows.ids].astype(np.uint32))
            for rows in (encoded.allowed, encoded.limits)
        )
        return replace(
            encoded,
            features=[
                sparse(rows).renumbered(self.ids[extractor.family])
                if extractor.family in self.ids
                else rows
                for extractor, rows in zip(encoder.extractors, encoded.features, strict=True)
            ],
            factors={n: some.renumbered(self.ids) for n, some in encoded.factors.items()},
            gold=encoded.gold if encoder.candidates else labels[encoded.gold],
            allowed=allowed,
            limits=limits,
            labels=None if encoded.labels is None else labels[encoded.labels],
            graph=encoded.graph and encoded.graph.relabelled(labels),
        )
