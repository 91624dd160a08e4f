"""What is read off y as its portions pass, apart from their encoding."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from loglinear.encoding.candidates import has_sets, right_answers
from loglinear.encoding.labels import SETS, numbered
from loglinear.encoding.portions import Portion
from loglinear.features.tabular.values import is_missing
from loglinear.label_types import check_same_type
from loglinear.structures import Structure


def noting(
    portions: Iterable[Portion], structure: Structure, weightless: dict[Hashable, int]
) -> Iterator[Portion]:
    """The portions. The classes of a classifier's examples of weight 0 go into `weightless`."""
    for portion in portions:
        if structure.enumerated and portion.candidates is None:
            for example in np.flatnonzero(portion.weights == 0).tolist():
                with suppress(TypeError, ValueError):  # a weight of 0 may mask what is no label
                    label = portion.outputs[example]
                    if label not in weightless and not is_missing(label):
                        numbered(weightless, [label], learn=True)
        yield portion


def comparable(
    portions: Iterable[Portion], structure: Structure, labels: Collection[object]
) -> Iterator[Portion]:
    """The portions, unless their gold labels could never equal the model's."""
    for portion in portions:
        if portion.outputs is not None and portion.candidates is not None:
            options = [one for some in portion.candidates for one in some]
            given = portion.outputs
            if has_sets(given):
                given = [y for some in map(right_answers, portion.candidates, given) for y in some]
            check_same_type(given, options, "the candidates")
        elif portion.outputs is not None:
            given, _ = structure.all_labellings(portion.inputs, portion.outputs)
            if structure.partial and not set(SETS).isdisjoint(map(type, given)):
                given = [y for some in given for y in (some if isinstance(some, SETS) else [some])]
            check_same_type(given, labels, "the model's labels")
        yield portion
