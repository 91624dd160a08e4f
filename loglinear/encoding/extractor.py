"""From a list of templates to rows of attribute ids."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from loglinear.encoding.encoded import Features
from loglinear.encoding.families import FACTOR, FAMILIES, JOINT_FACTOR
from loglinear.engine.rows import SparseRows
from loglinear.features.conjunctions import Conjunctions
from loglinear.features.index import Vocabulary
from loglinear.features.matrices import matrix_features
from loglinear.features.reweighing import Counted, Factors, deferred_rows
from loglinear.features.segment_terms import SegmentTerms
from loglinear.features.segments import is_shared
from loglinear.features.sites import Sites
from loglinear.features.spelling import sole_factor, spelt
from loglinear.features.template import BulkTemplate, Extent, FeatureTemplate, Term, registry
from loglinear.structures import Choice, Lattice, Structure


class Extractor(NamedTuple):
    """What makes one set of rows for a family: terms, a template alone, or a ready matrix."""

    family: int
    terms: Sequence[Term] = ()
    conjunctions: Conjunctions | SegmentTerms | None = None  # None: a bulk template or a matrix
    template: FeatureTemplate | None = None  # if it is the only factor, and at no offset
    counted: Sequence[Counted] = ()  # otherwise, the factors that reweigh
    label_term: str = ""  # the name of the label features that its attributes are crossed with

    def extract(
        self, sites: Sites, vocabularies: Mapping[int, Vocabulary]
    ) -> tuple[Features, Factors | None]:
        """A row for each site or, if joint, each site and label; and any values still to come."""
        vocabulary = vocabularies[self.family]
        if self.conjunctions is not None:
            if self.counted and isinstance(self.conjunctions, Conjunctions):
                return deferred_rows(
                    self.conjunctions, self.counted, sites, vocabulary, vocabularies
                )
            return self.conjunctions.rows(sites, vocabulary), None
        if isinstance(self.template, BulkTemplate):
            return self.template.rows(sites, vocabulary, (self.terms[0].literals or "")[0]), None
        items = sites.candidates if FAMILIES[self.family].reads_labels else sites.items
        return matrix_features(sites, items, vocabulary), None

    def fired(self, sites: Sites, features: Features) -> list[str]:
        """The names of the terms that gave any of these features."""
        if not isinstance(features, SparseRows) or not len(features.ids):
            return []
        terms = self.terms if self.conjunctions is None else self.conjunctions.fired(sites)
        return [term.name for term in terms]

    @property
    def reweighs(self) -> bool:
        """Whether its values depend on corpus statistics."""
        return bool(self.counted) or (self.template is not None and self.template.reweighs)


def as_templates(features: object) -> list[FeatureTemplate]:
    """Templates from what a user passes: one or several, each an object or a registered name."""
    if isinstance(features, str) or not isinstance(features, Iterable):
        features = [features]
    return list(map(_as_template, features))


def _as_template(given: object) -> FeatureTemplate:
    template = registry[given]() if isinstance(given, str) else given
    if not isinstance(template, FeatureTemplate):
        raise TypeError(f"{template!r:.60} is not a template: {_remedy(template)}")
    return template


def _remedy(given: object) -> str:
    if isinstance(given, type):
        return f"call it, as in {given.__name__}()"
    if isinstance(given, list | tuple):
        return "unpack the inner list with *"
    return "decorate it with @input_template" if callable(given) else "see loglinear.features"


def extractors(templates: Sequence[FeatureTemplate], structure: Structure) -> list[Extractor]:
    """Plan the work: equal templates are evaluated once, and terms of a family together."""
    Extent(sum(template.extent().terms for template in templates), 0, 0).checked()
    terms, labels = spelt([term for template in templates for term in template.terms()])
    found: list[Extractor] = []
    grouped: dict[tuple[int, str], list[Term]] = {}
    counted: dict[int, Counted] = {}
    candidates, segments = isinstance(structure, Choice), isinstance(structure, Lattice)
    evaluator = SegmentTerms if segments else Conjunctions
    for term in terms:
        if is_shared(term) and not segments:
            raise ValueError("Shared needs a Segmenter: elsewhere, every output has its features")
        family = max(family.number for family in FAMILIES if family.takes(term))
        label_term = term.label_term.name if term.label_term else ""
        if leaf := sole_factor(term):
            whole = not (term.edge or label_term) and (candidates or leaf.kind != "joint")
            if isinstance(leaf, BulkTemplate) and (whole or leaf.prefixed) and not segments:
                found.append(Extractor(family, [term], None, leaf, (), label_term))
                continue
            if leaf.reweighs:
                found.append(Extractor(family, [term], evaluator([term]), leaf, (), label_term))
                continue
        if factors := [_counted(leaf, labels) for leaf, _ in term.factors if leaf.reweighs]:
            if segments:
                raise ValueError(
                    f"{factors[0].template.label!r} uses corpus statistics, so in a Segmenter it "
                    "must stand alone, without at or *"
                )
            counted |= {id(factor.template): factor for factor in factors}
            found.append(Extractor(family, [term], Conjunctions([term]), None, factors, label_term))
        else:
            grouped.setdefault((family, label_term), []).append(term)
    for (family, label_term), some in grouped.items():
        found.append(Extractor(family, some, evaluator(some), label_term=label_term))
    for leaf, family, prefix in counted.values():
        found.append(Extractor(family, (), Conjunctions([Term(((leaf, 0),), (prefix, ""))]), leaf))
    return found


def _counted(leaf: FeatureTemplate, labels: Mapping[int, str]) -> Counted:
    return Counted(leaf, JOINT_FACTOR if leaf.kind == "joint" else FACTOR, f"{labels[id(leaf)]}:")
