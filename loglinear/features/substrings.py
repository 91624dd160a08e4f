"""The spelling of every segment, as a span of one long text, so that no string is built for it."""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.segments import Segments, code_points
from loglinear.features.template import FeatureTemplate
from loglinear.features.tokens import Column, Lower, Prefix, Shape, Suffix, Word

SPELLINGS = Word, Column, Lower, Shape, Prefix, Suffix


class Substrings(NamedTuple):
    """Segment i has the characters from `starts[i]` to `stops[i]`; the cth is at byte `at[c]`."""

    data: Array
    at: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, segments: Segments, template: Word | Shape) -> "Substrings":
        """With each unit as a template spells it. A space goes beside each unit of more than one
        character, which leaves a list of characters spelt as the string would be."""
        units, which = segments.units, segments.units.distinct[1]
        forms, long = strings(template.outputs(units)), np.zeros(len(units.distinct[0]), bool)
        if not isinstance(units.items, str):
            long[:] = [len(text) > 1 for text in strings(Column(template.column).outputs(units))]
        spaced = long[which]
        spaced[1:] |= long[which[:-1]]
        if spaced.any():
            which, forms = which + len(forms) * spaced, forms + [f" {form}" for form in forms]
        data, _ = Names.of(forms).take(which)
        ends = offsets(np.fromiter(map(len, forms), np.int64, len(forms))[which])
        at = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
        return cls(data, at, (ends[:-1] + spaced)[segments.starts], ends[segments.stops])

    def names(self) -> Names:
        """In UTF-8."""
        return Names(self.data, self.at[self.starts], self.at[self.stops])

    def collapsed(self) -> "Substrings":
        """With each run of one character written once."""
        codes = code_points(self.data.tobytes().decode("utf-8", "surrogatepass"))
        new, sizes = np.diff(codes, prepend=-1) != 0, np.diff(self.at)
        runs = offsets(new)  # how many have begun before each character
        stops = runs[self.stops]
        starts = np.append(runs[1:] - 1, 0)[self.starts]
        starts = np.where(self.starts < self.stops, starts, stops)
        return Substrings(self.data[new.repeat(sizes)], offsets(sizes[new]), starts, stops)


def strings(outputs: Outputs) -> list[str]:
    """The name of each feature."""
    return outputs.names if isinstance(outputs.names, list) else outputs.packed()[0].strings()


def spelt(template: FeatureTemplate, segments: Segments) -> Outputs:
    """What one of the `SPELLINGS` makes of each segment, as if that were a single token."""
    assert isinstance(template, SPELLINGS)
    source = Lower(template.column) if isinstance(template, Prefix | Suffix) else template
    if (key := (Substrings, type(source), source.column)) not in segments.shared:
        segments.shared[key] = Substrings.of(segments, source)
    text = segments.shared[key]
    if isinstance(template, Prefix):
        text = text._replace(stops=np.minimum(text.stops, text.starts + template.length))
    elif isinstance(template, Suffix):
        text = text._replace(starts=np.maximum(text.starts, text.stops - template.length))
    return Outputs((text.collapsed() if isinstance(template, Shape) else text).names())
