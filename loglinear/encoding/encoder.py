"""From portions of raw examples to numbers: rows of attribute ids, and label numbers."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loglinear.encoding.candidates import all_candidates, chosen
from loglinear.encoding.extractor import EDGE, INPUT, JOINT, Extractor, extractors
from loglinear.encoding.labels import SETS, allowed_by, numbered
from loglinear.encoding.portions import Portion
from loglinear.engine.arrays import Array
from loglinear.engine.rows import SparseRows, sparse
from loglinear.features.defaults import default_templates
from loglinear.features.fields import Given, GivenCandidates
from loglinear.features.index import Columns, Index, Vocabulary
from loglinear.features.matrices import columns_of
from loglinear.features.names import Names
from loglinear.features.sites import Frame, Sites, is_frame
from loglinear.features.template import FeatureTemplate
from loglinear.structures import Choice, Structure

_NO_LABELS = np.empty(0, np.int64)


@dataclass
class Encoded:
    """A portion as numbers. `features` has an entry for each extractor; see `Minibatch`.

    With candidates, a site is a candidate and `labels` holds its label number, if the model has
    input features to cross with it. `possible` is false where the gold output has an unknown label.
    """

    features: list[SparseRows | Array]
    bounds: Array
    weights: Array
    gold: Array
    allowed: SparseRows | None = None
    labels: Array | None = None
    possible: Array | None = None


class Encoder:
    """Templates with their vocabularies, and the labels. It `learns` new ones until it is closed.

    `matrix` is the family (INPUT or JOINT) that arrives as a matrix of numbers, if any.
    """

    def __init__(
        self,
        structure: Structure,
        templates: Sequence[FeatureTemplate],
        vocabularies: Mapping[int, Vocabulary],
        labels: Iterable[Any] = (),
        candidates: bool = False,
        bias: bool = True,
        matrix: int | None = None,
    ) -> None:
        self.structure, self.templates = Choice() if candidates else structure, list(templates)
        self.vocabularies, self.labels = dict(vocabularies), {y: n for n, y in enumerate(labels)}
        self.candidates, self.bias, self.matrix, self.learns = candidates, bias, matrix, False
        self.extractors = extractors(templates, candidates) + (
            [] if matrix is None else [Extractor(matrix)]
        )
        self.families = {extractor.family for extractor in self.extractors}
        if EDGE in self.families and not structure.linked:
            raise ValueError("conditioned transitions need a CRF or another linked structure")

    @classmethod
    def for_data(
        cls,
        structure: Structure,
        templates: Sequence[FeatureTemplate] | None,
        sample: Portion,
        bias: bool | None,
        hash_bits: int | None,
    ) -> "Encoder":
        """A new encoder. Without templates, it chooses those that suit the sample."""
        candidates, matrix = sample.candidates is not None, None
        vocabularies: dict[int, Vocabulary] = {
            family: Columns(1 << int(hash_bits), hashed=True) if hash_bits else Index()
            for family in (INPUT, JOINT, EDGE)
        }
        if templates is None:
            family, items = INPUT, _sites(structure, sample)[0]
            if candidates and not isinstance(sample.candidates[0][0], Hashable):
                family, items = JOINT, all_candidates(sample)[0]
            templates = default_templates(items, tokens=not structure.enumerated)
            if templates is None:
                templates, matrix, vocabularies[family] = [], family, columns_of(items)
            elif family == JOINT:
                templates = [GivenCandidates()]
        bias = not candidates if bias is None else bias
        encoder = cls(structure, templates, vocabularies, (), candidates, bias, matrix)
        for family in vocabularies.keys() - encoder.families:
            encoder.vocabularies[family] = Columns(0)
        encoder.learns = True
        return encoder

    def reopened(self, blank: bool = False) -> "Encoder":
        """A copy that learns, starting from what this one knows or, if `blank`, from no names."""
        other = copy.copy(self)
        other.labels, other.learns = dict(self.labels), True
        other.vocabularies = {
            family: (Index() if blank else names.reopened()) if isinstance(names, Index) else names
            for family, names in self.vocabularies.items()
        }
        return other

    def continued(
        self, templates: Sequence[FeatureTemplate] | None, bias: bool | None
    ) -> "Encoder":
        """A copy that learns on, for a warm start. It may have more templates, or gain a bias."""
        if templates is not None and self.matrix is not None:
            raise ValueError("a model fitted on a matrix cannot continue with templates")
        other = Encoder(
            self.structure,
            self.templates if templates is None else templates,
            self.reopened().vocabularies,
            self.labels,
            self.candidates,
            self.bias if bias is None else bias,
            self.matrix,
        )
        for family in other.families - self.families:
            if not len(other.vocabularies[family]):
                other.vocabularies[family] = Index()
        other.learns = True
        return other

    @property
    def needs_labels_first(self) -> bool:
        """Whether templates are called with every label, so that all must be known beforehand."""
        return JOINT in self.families and not self.candidates

    @property
    def reweighed(self) -> set[int]:
        """The families whose values depend on corpus statistics."""
        return {extractor.family for extractor in self.extractors if extractor.reweighs}

    @property
    def has_labels(self) -> bool:
        """Whether any weight is tied to a label."""
        return not self.candidates or self.bias or INPUT in self.families

    def hashes(self, bits: int) -> bool:
        """Whether all that the templates yield is hashed into 2**bits buckets."""
        used = (self.vocabularies[family] for family in self.families - {self.matrix})
        return all(names.hashed and len(names) == 1 << int(bits) for names in used)

    def learn_labels(self, portion: Portion) -> None:
        """Take in the labels of a portion, and nothing else."""
        self._gold(portion, self.structure.all_sites(portion.inputs)[1])

    def encode(self, portion: Portion, threads: int = 1) -> Encoded:
        """The features of a portion, and its gold labels if it has outputs."""
        if self.candidates != (portion.candidates is not None):
            raise ValueError(
                "the model was fitted with candidates: pass candidates=, a list for each example"
                if self.candidates
                else "the model was fitted without candidates: leave out candidates="
            )
        items, bounds = _sites(self.structure, portion)
        encoded = Encoded([], bounds, portion.weights, _NO_LABELS)
        if self.matrix != INPUT and hasattr(items, "tocsr"):
            raise TypeError("a sparse matrix is features already, but this model reads templates")
        if getattr(items, "ndim", 0) == 2 and any(type(t) is Given for t in self.templates):
            raise TypeError("X is a matrix, but the model was fitted on dicts or lists of names")
        sites = joint = Sites(items, bounds, portion.numbers, threads=threads)
        if self.candidates:
            joint = self._choices(portion, encoded)
        elif portion.outputs is not None:
            encoded.gold, encoded.allowed, encoded.possible = self._gold(portion, bounds)
        if self.needs_labels_first:
            sites.labels = list(self.labels)
        encoded.features = [
            extractor.extract(
                joint if extractor.family == JOINT else sites, self.vocabularies[extractor.family]
            )
            for extractor in self.extractors
        ]
        return encoded

    def names(self) -> dict[int, Names]:
        """The names that this encoder has met, for another to absorb."""
        return {f: v.packed() for f, v in self.vocabularies.items() if isinstance(v, Index)}

    def absorb(self, names: Mapping[int, Names], labels: list[Any], encoded: Encoded) -> Encoded:
        """What an encoder with these names and labels made, in this one's numbering."""
        return self.renumbered(encoded, *self.numbering(names, labels))

    def numbering(
        self, names: Mapping[int, Names], labels: list[Any]
    ) -> tuple[dict[int, Array], Array]:
        """This encoder's ids for another's names, and its numbers for the other's labels."""
        new_ids = {family: self.vocabularies[family].ids_of(some) for family, some in names.items()}
        return new_ids, numbered(self.labels, labels, self.learns)

    def renumbered(self, encoded: Encoded, new_ids: Mapping[int, Array], labels: Array) -> Encoded:
        """With new ids for some families' attributes, and new label numbers."""
        labels = np.append(labels, -1)  # so that −1 stays −1
        allowed = encoded.allowed
        return replace(
            encoded,
            features=[
                sparse(rows).renumbered(new_ids[extractor.family])
                if extractor.family in new_ids
                else rows
                for extractor, rows in zip(self.extractors, encoded.features, strict=True)
            ],
            gold=encoded.gold if self.candidates else labels[encoded.gold],
            allowed=allowed and allowed._replace(ids=labels[allowed.ids].astype(np.uint32)),
            labels=None if encoded.labels is None else labels[encoded.labels],
        )

    def _gold(self, portion: Portion, bounds: Array) -> tuple[Array, SparseRows | None, Array]:
        labels, found = self.structure.all_labellings(portion.inputs, portion.outputs)
        check_lengths(portion, bounds, found, "labels")
        possible, allowed = np.ones(len(portion.numbers), bool), None
        if self.structure.partial and not {type(None), *SETS}.isdisjoint(map(type, labels)):
            allowed, gold = allowed_by(self.labels, labels, self.learns)
        else:
            try:
                gold = numbered(self.labels, labels, self.learns)
            except TypeError as error:
                raise TypeError(
                    f"each label must be a single, hashable value ({error}): "
                    "for a label on each token, use CRF"
                ) from None
            if self.structure.enumerated and (gold == -1).any():
                raise ValueError(f"example {portion.numbers[np.argmax(gold == -1)]} has no label")
        possible[np.searchsorted(bounds, np.flatnonzero(gold == -2), "right") - 1] = False
        if self.learns and not possible.all():
            raise ValueError(
                f"example {portion.numbers[possible.argmin()]} has an empty set of labels: "
                "write None for a label that is not known"
            )
        return np.maximum(gold, -1), allowed, possible

    def _choices(self, portion: Portion, encoded: Encoded) -> Sites:
        options, encoded.bounds = all_candidates(portion)
        if self.has_labels:
            try:
                encoded.labels = np.maximum(numbered(self.labels, options, self.learns), -1)
            except TypeError:
                raise TypeError(
                    "input templates and the bias are crossed with the candidate, which must "
                    "then be hashable: use joint templates alone"
                ) from None
        if portion.outputs is not None:
            encoded.gold = np.full(len(options), -1)
            encoded.gold[encoded.bounds[:-1] + chosen(portion)] = 0
        inputs = portion.inputs
        if any(
            extractor.conjunctions and extractor.family == JOINT for extractor in self.extractors
        ):
            owners = np.repeat(np.arange(len(portion.numbers)), np.diff(encoded.bounds))
            inputs = list(inputs) if isinstance(inputs, Frame) else inputs
            inputs = [inputs[owner] for owner in owners.tolist()]
        return Sites(inputs, encoded.bounds, portion.numbers, candidates=options)


def _sites(structure: Structure, portion: Portion) -> tuple[Any, Array]:
    items, bounds = structure.all_sites(portion.inputs)
    return Frame.of(items) if is_frame(items) else items, bounds


def check_lengths(portion: Portion, bounds: Array, found: Array, what: str) -> None:
    """Refuse entries that do not match the sites one for one."""
    if not np.array_equal(bounds, found):
        i = int(np.argmax(bounds != found)) - 1
        raise ValueError(
            f"example {portion.numbers[i]} has {bounds[i + 1] - bounds[i]} tokens but "
            f"{found[i + 1] - found[i]} {what}: the lengths must match"
        )
