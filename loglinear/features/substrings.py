"""The spelling of every segment, as a span of one long text, so that no string is built for it."""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array, offsets
from loglinear.features.names import Names
from loglinear.features.outputs import Outputs
from loglinear.features.segments import Segments, code_points
from loglinear.features.sites import Sites
from loglinear.features.template import FeatureTemplate
from loglinear.features.tokens import Column, Lower, Prefix, Shape, Suffix, Word

SPELLINGS = Word, Column, Lower, Shape, Prefix, Suffix


class Text(NamedTuple):
    """Unit u has the characters from `starts[u]` to `stops[u]`; the cth is at byte `at[c]`."""

    data: Array
    at: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, units: Sites, template: Word | Shape) -> "Text":
        """With each unit as a template spells it. A space goes beside each unit of more than one
        character, which leaves a list of characters spelt as the string would be."""
        forms, which, spaced = strings(template.outputs(units)), units.distinct[1], np.array(False)
        if not isinstance(units.items, str):
            cells = strings(Column(template.column).outputs(units))
            long = (np.fromiter(map(len, cells), np.int64, len(cells)) > 1)[which]
            spaced = long | np.roll(long, 1)
            which, forms = which + len(forms) * spaced, forms + [f" {form}" for form in forms]
        data, _ = Names.of(forms).take(which)
        ends = offsets(np.fromiter(map(len, forms), np.int64, len(forms))[which])
        at = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
        return cls(data, at, ends[:-1] + spaced, ends[1:])

    def collapsed(self) -> "Text":
        """With each run of one character written once."""
        codes = code_points(self.data.tobytes().decode("utf-8", "surrogatepass"))
        new, sizes = np.diff(codes, prepend=-1) != 0, np.diff(self.at)
        runs = offsets(new)  # how many have begun before each character
        starts = np.append(runs[1:] - 1, runs[-1])[self.starts]
        return Text(self.data[new.repeat(sizes)], offsets(sizes[new]), starts, runs[self.stops])


def strings(outputs: Outputs) -> list[str]:
    """The name of each feature."""
    return outputs.names if isinstance(outputs.names, list) else outputs.packed()[0].strings()


def spelt(template: FeatureTemplate, segments: Segments) -> Outputs:
    """What one of the `SPELLINGS` makes of each segment, as if that were a single token."""
    assert isinstance(template, SPELLINGS)
    source = Lower(template.column) if isinstance(template, Prefix | Suffix) else template
    if (key := (Text, type(source), source.column)) not in segments.shared:
        segments.shared[key] = Text.of(segments.units, source)
    whole, first, last = segments.shared[key], segments.starts, segments.stops - 1
    if isinstance(template, Prefix | Suffix):
        starts, stops = whole.starts[first], whole.stops[last]
        if isinstance(template, Prefix):
            stops = np.minimum(stops, starts + template.length)
        else:
            starts = np.maximum(starts, stops - template.length)
        return Outputs(Names(whole.data, whole.at[starts], whole.at[stops]))
    text = whole.collapsed() if isinstance(template, Shape) else whole
    starts, stops = text.at[text.starts][first], text.at[text.stops][last]
    if (whole.starts == whole.stops).any():  # a segment of such units lies in no run
        starts = np.where(whole.starts[first] < whole.stops[last], starts, stops)
    return Outputs(Names(text.data, starts, stops))
