"""A `SpanTagger` under the options that fit on held-out folds."""

import io
import itertools

import pytest

from loglinear import SpanTagger, load

PEOPLE, PLACES = ["Ann Lee", "Tom Fox", "Eva", "Ida Holm", "Bo"], ["Oslo", "New York", "Lima"]


def annotated(person, verb, place):
    text = f"{person} {verb} {place}."
    return text, [(0, len(person), "PER"), (text.index(place), len(text) - 1, "LOC")]


@pytest.mark.parametrize("options", [{"l2": "auto"}, {"margin": 1}])
def test_it_finds_new_names_and_saves(options):
    cases = itertools.product(PEOPLE, ["left", "lives in", "saw"], PLACES)
    texts, spans = zip(*itertools.starmap(annotated, cases), strict=True)
    model = SpanTagger(**options).fit(texts, spans)
    model.save(file := io.BytesIO())
    text, gold = annotated("Uma Roy", "lives in", "Rome")
    (found,) = model.predict([text])
    assert [(span.start, span.stop, span.label) for span in found] == gold
    (again,) = load(io.BytesIO(file.getvalue())).predict([text])
    assert [span.probability for span in again] == [span.probability for span in found]
