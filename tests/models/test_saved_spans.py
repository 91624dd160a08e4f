"""A span tagger that was saved in format 2 keeps its tokens and its answers.

It was trained on a few model-written sentences. Never write these files again.
"""

import json
from pathlib import Path

import pytest

from loglinear import load

FOLDER = Path(__file__).parent / "format2"


def test_a_saved_span_tagger_gives_the_recorded_answers():
    model = load(FOLDER / "spans.model")
    for text, record in json.loads((FOLDER / "spans.json").read_text("utf-8")).items():
        assert list(map(list, model.tokenize(text))) == record["tokens"]
        (found,) = model.predict([text])
        assert [list(span[:4]) for span in found] == [span[:4] for span in record["spans"]]
        assert [span[4] for span in found] == pytest.approx([span[4] for span in record["spans"]])
