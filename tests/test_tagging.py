"""Tag schemes, against their definitions and against seqeval."""

import json
import random
from pathlib import Path

import pytest
from seqeval import metrics as seqeval
from seqeval import scheme as schemes

from loglinear import metrics, tagging
from loglinear.cli import main

SPANS = [(0, 3, "X"), (3, 4, "X"), (4, 6, "Y"), (7, 8, "X")]
WRITTEN = {
    "IOB1": "I-X I-X I-X B-X I-Y I-Y O I-X",
    "IOB2": "B-X I-X I-X B-X B-Y I-Y O B-X",
    "IOE1": "I-X I-X E-X I-X I-Y I-Y O I-X",
    "IOE2": "I-X I-X E-X E-X I-Y E-Y O E-X",
    "BIOES": "B-X I-X E-X S-X B-Y E-Y O S-X",
    "BILOU": "B-X I-X L-X U-X B-Y L-Y O U-X",
    "BMES": "B-X M-X E-X S-X B-Y E-Y O S-X",
}


@pytest.mark.parametrize("scheme", tagging.SCHEMES)
def test_each_scheme_is_written_converted_and_recognised(scheme):
    tags = WRITTEN[scheme].split()
    assert tagging.from_spans(reversed(SPANS), 8, scheme.lower()) == tags
    assert all(tagging.convert(other.split(), scheme) == tags for other in WRITTEN.values())
    assert tagging.scheme_of([tags]) == scheme
    assert metrics.are_chunk_tags(tags) and metrics.are_chunk_tags(tag[0] for tag in tags)


@pytest.mark.parametrize("types", [[""], ["X", "Y-Z"]])
@pytest.mark.parametrize("scheme", tagging.SCHEMES)
def test_spans_come_back_from_their_tags(scheme, types):
    rng = random.Random(0)
    for _ in range(200):
        cuts = sorted(rng.sample(range(11), 7))
        spans = [(*cuts[i : i + 2], rng.choice(types)) for i in range(6) if rng.random() < 0.7]
        tags = tagging.from_spans(spans, 10, scheme)
        assert tagging.to_spans(tags) == tagging.to_spans(tags, scheme) == spans


@pytest.mark.parametrize("types", [[""], ["-X", "-Y"]])
@pytest.mark.parametrize(
    ("scheme", "letters"),
    [("IOB1", "BI"), ("IOB2", "BI"), ("IOE2", "IE"), ("IOBES", "BIES"), ("BILOU", "BILU")],
)
def test_strict_scores_match_seqeval_on_ill_formed_tags(scheme, letters, types):
    rng, theirs = random.Random(scheme), getattr(schemes, scheme)
    tags = ["O"] + [letter + kind for letter in letters for kind in types]
    gold, predicted = ([rng.choices(tags, k=n % 9) for n in range(600)] for _ in range(2))
    for row in gold:
        entities = schemes.Tokens(row, theirs).entities
        assert metrics.chunks(row, scheme) == [(e.tag.strip("_"), e.start, e.end) for e in entities]
    expected = seqeval.f1_score(gold, predicted, average=None, mode="strict", scheme=theirs)
    scores = metrics.chunk_scores(gold, predicted, scheme=scheme)
    assert [score.f1 for score in scores.values()] == pytest.approx(expected)


def test_strict_ioe1_adds_only_the_single_tokens_that_seqeval_misses():
    rng = random.Random(0)
    for _ in range(1000):
        row = rng.choices(["O", "I-X", "E-X", "I-Y", "E-Y"], k=6)
        ours = set(tagging.to_spans(row, "IOE1"))
        theirs = {(e.start, e.end, e.tag) for e in schemes.Tokens(row, schemes.IOE1).entities}
        assert theirs <= ours
        assert all(row[start][0] == "E" for start, _, _ in ours - theirs)


def test_a_bmes_word_is_one_chunk():
    assert metrics.chunks("BMESBE") == [("", 0, 3), ("", 3, 4), ("", 4, 6)]
    scores = metrics.chunk_scores([["B-X", "M-X", "M-X", "E-X"]], [["B-X", "O", "O", "E-X"]])
    assert scores["X"].f1 == 0


@pytest.mark.parametrize("tag", ["COMPANY", "B_PER", "PER-B", "b-per", "o", "O-X", "", 1, None])
def test_a_tag_in_no_scheme_is_an_error(tag):
    with pytest.raises(ValueError, match="none of the tag schemes"):
        metrics.chunk_scores([["O", tag]], [["O", tag]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tagging.to_spans(["S-X"], "IOB2"), "not a tag of the scheme IOB2"),
        (lambda: tagging.convert(["O"], "IOB3"), "one of BILOU"),
        (lambda: tagging.scheme_of([["U-X", "S-X"]]), "no tag scheme"),
        (lambda: tagging.from_spans([(0, 2, "X"), (1, 3, "Y")], 3), "overlaps"),
        (lambda: tagging.from_spans([(2, 4, "X")], 3), "outside"),
        (lambda: metrics.chunk_scores(["B-X"], ["B-X"]), "list of sequences"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_evaluate_has_a_strict_mode(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("train.conll").write_text("a B-X\nb I-X\nc O\n\n" * 5 + "c O\nb I-X\n\n" * 5)
    Path("test.conll").write_text("a B-X\nb I-X\nc O\n\nc O\nb B-X\n")
    assert main(["train", "train.conll", "-o", "m"]) == 0
    recalls = []
    for flags in ([], ["--strict"], ["--scheme", "iob2"]):
        assert main(["evaluate", "m", "test.conll", "--json", *flags]) == 0
        recalls.append(json.loads(capsys.readouterr().out)["recall"])
    assert recalls == [1, 0.5, 0.5]
