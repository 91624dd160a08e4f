from collections import Counter

import pytest

from loglinear.io import Source, examples, infer_schema


@pytest.mark.parametrize(
    ("path", "options", "counts"),
    [
        ("20newsgroups/test.jsonl.gz", (), (7532, 7532, 20)),
        ("webkb/pages.jsonl.gz", (), (4199, 4199, 4)),
        ("livedoor-news/articles.jsonl.gz", (), (7367, 7367, 9)),
        ("banking77/train.csv.gz", (), (10003, 10003, 77)),
        ("conll2000/test.txt.gz", ("conll",), (2012, 47377, 19)),
        ("conll2002-es/esp.testb.gz", ("conll", "latin-1"), (1517, 51533, 9)),
        ("ud-english-ewt/en_ewt-ud-dev.conllu.gz", (), (2001, 25147, 17)),
        ("ud-japanese-gsd/ja_gsd-ud-test.conllu.gz", (), (543, 13034, 16)),
    ],
)
def test_counts_match_the_published_ones(shared, path, options, counts):
    source = Source(shared / "data" / path, *options)
    schema = infer_schema(source)
    y = [y for _, y in examples([source], schema)]
    labels = [tag for tags in y for tag in tags] if schema.is_sequence else y
    assert (len(y), len(labels), len(set(labels))) == counts
    assert schema.kind in ("text", "columns", "tokens")


def test_travel_mode_choices(shared):
    source = Source(shared / "data/travel-mode/modechoice.csv.gz")
    schema = infer_schema(source, group="individual", label="choice", candidate="mode")
    chosen = Counter(x[y]["mode"] for x, y in examples([source], schema))
    assert chosen == {"1": 58, "2": 63, "3": 30, "4": 59}
