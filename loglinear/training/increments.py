"""`partial_fit`: a fit on new data alone, under a prior centred on the old weights.

That is the usual problem in the change v = w − w_old, with A · w_old as offsets on the scores.
"""

from dataclasses import replace

from loglinear.encoding.builder import Builder
from loglinear.inference.model import Model
from loglinear.tagging import Grammar, are_chunk_tags
from loglinear.training.elastic_net import ElasticNet
from loglinear.training.objective import Objective


def recount(builder: Builder, old: Model) -> None:
    """Count new attributes among the old examples too, none of which had them."""
    share = builder.census.total / (builder.census.total + old.space.total)
    for family, counts in builder.space.counts.items():
        counts[len(old.space.vocabularies[family]) :] *= share


def grammar(builder: Builder, old: Model, found: Grammar) -> Grammar:
    """The old rules of the tags, less those that the new data breaks. `found` has its own."""
    labels, before = list(builder.encoder.labels), old.well_formed
    if not (are_chunk_tags(labels) and are_chunk_tags(old.space.classes)):
        return found
    forbidden = before.forbidden(labels)
    if forbidden is None or not builder.census.bigrams[forbidden].any():
        return before
    rules = tuple(rule for rule in before.rules if rule in found.rules)
    return Grammar(rules, tuple(dict.fromkeys(before.exceptions + found.exceptions)))


def firmer(prior: ElasticNet, objective: Objective, old: Model) -> ElasticNet:
    """The prior on the change. It holds the bias too, or a label that is absent would be lost."""
    return replace(prior, free=0)
