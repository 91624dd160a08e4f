"""From a list of templates to rows of attribute ids."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from loglinear.encoding.encoded import Features
from loglinear.encoding.families import FAMILIES
from loglinear.features.conjunctions import Conjunctions
from loglinear.features.index import Vocabulary
from loglinear.features.matrices import matrix_features
from loglinear.features.sites import Sites
from loglinear.features.template import BulkTemplate, Extent, FeatureTemplate, Term, registry


class Extractor(NamedTuple):
    """What makes one set of rows for a family: terms, a template alone, or a ready matrix."""

    family: int
    conjunctions: Conjunctions | None = None
    template: FeatureTemplate | None = None
    prefix: str = ""

    def extract(self, sites: Sites, vocabulary: Vocabulary) -> Features:
        """A row for each site; if joint, for each site and label."""
        if self.conjunctions is not None:
            return self.conjunctions.rows(sites, vocabulary)
        if isinstance(self.template, BulkTemplate):
            return self.template.rows(sites, vocabulary, self.prefix)
        items = sites.candidates if FAMILIES[self.family].reads_labels else sites.items
        return matrix_features(sites, items, vocabulary)

    @property
    def reweighs(self) -> bool:
        """Whether its values depend on corpus statistics."""
        return self.template is not None and self.template.reweighs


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


def extractors(templates: Sequence[FeatureTemplate], candidates: bool) -> list[Extractor]:
    """Plan the work: equal templates are evaluated once, and terms of a family together."""
    Extent(sum(template.extent().terms for template in templates), 0, 0).checked()
    found: list[Extractor] = []
    grouped: dict[int, list[Term]] = {}
    for term in _spelt([term for template in templates for term in template.terms()]):
        family = max(family.number for family in FAMILIES if family.takes(term))
        if len(term.factors) == 1 and term.factors[0][1] == 0 and not term.edge:
            leaf, prefix = term.factors[0][0], (term.literals or "")[0]
            if isinstance(leaf, BulkTemplate) and (candidates or leaf.kind != "joint"):
                found.append(Extractor(family, None, leaf, prefix))
                continue
            if leaf.reweighs:
                found.append(Extractor(family, Conjunctions([term]), leaf))
                continue
        grouped.setdefault(family, []).append(term)
    return found + [Extractor(family, Conjunctions(terms)) for family, terms in grouped.items()]


def _spelt(terms: Sequence[Term]) -> list[Term]:
    """The different terms, each with its literals. Templates that share a label get #2, #3…"""
    leaves: dict[Hashable, FeatureTemplate] = {}
    same: dict[int, FeatureTemplate] = {}
    labels: dict[int, str] = {}
    uses: Counter[str] = Counter()
    for leaf in {id(leaf): leaf for term in terms for leaf, _ in term.factors}.values():
        same[id(leaf)] = first = leaves.setdefault(_identity(leaf), leaf)
        if first is leaf:
            uses[leaf.label] += 1
            labels[id(leaf)] = leaf.label + (f"#{uses[leaf.label]}" if uses[leaf.label] > 1 else "")
    spelt = {}
    for factors, literals, edge in terms:
        factors = tuple((same[id(leaf)], offset) for leaf, offset in factors)
        if literals is None:
            head = ["transition"] * edge
            head += [labels[id(leaf)] + (f"[{at}]" if at else "") for leaf, at in factors]
            literals = ("*".join(head) + ":", *"|" * (len(factors) - 1), "")
        key = tuple((id(leaf), offset) for leaf, offset in factors), literals, edge
        spelt[key] = Term(factors, literals[: len(factors) + 1], edge)
    return list(spelt.values())


def _identity(template: FeatureTemplate) -> Hashable:
    try:
        return type(template), json.dumps(template.spec())
    except (TypeError, AttributeError):  # it cannot be saved, and equals only itself
        return id(template)
