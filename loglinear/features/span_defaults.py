"""The templates that a span tagger gets when none are given."""

from collections.abc import Sequence

from loglinear.features.defaults import token_templates
from loglinear.features.running_text import Gap
from loglinear.features.template import FeatureTemplate


def span_templates(texts: Sequence[str]) -> list[FeatureTemplate]:
    return [*token_templates(), Gap().at(0, 1)]
