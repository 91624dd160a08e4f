import gzip
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.naive_bayes import MultinomialNB

from loglinear import MaxEnt
from loglinear.features import Words

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def nigam():
    return runpy.run_path(str(EXAMPLES / "nigam.py"))


def corpus(size, seed):
    """Generated documents in which each of three classes favours its own third of the words."""
    random = np.random.default_rng(seed)
    labels = np.sort(random.choice(3, size, p=[0.5, 0.3, 0.2]))
    odds = [np.where(np.arange(30) % 3 == label, 3, 1) / 50 for label in labels]
    return [" ".join(f"w{j}" for j in random.choice(30, 15, p=p)) for p in odds], labels


def test_fourteen_reviews_go_from_the_uniform_model_to_matching_counts(capsys):
    runpy.run_path(str(EXAMPLES / "fourteen_reviews.py"), run_name="__main__")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "observed 5.000000 2.000000 2.000000 3.000000" in lines
    expected = [line for line in lines if line.startswith("expected")]
    assert expected[0] == "expected 3.500000 2.500000 3.500000 2.500000"
    assert expected[-2] == "expected 5.000000 2.000000 2.000000 3.000000"
    assert "entropy 0.588122, log loss 0.588122 (nats a review)" in lines
    assert "p(positive) 0.500000 0.841724 0.183447 0.544369" in lines
    assert "weight 0.461679 -0.344197 -0.461679 0.344197" in lines


def test_the_baseline_is_naive_bayes_and_the_features_are_frequencies(nigam):
    (texts, y), tests = corpus(60, 0), [f"{text} unseen" for text in corpus(200, 1)[0]]
    counts, test_counts = nigam["word_counts"](texts, tests)
    expected = MultinomialNB().fit(counts.toarray(), y).predict(test_counts.toarray())
    assert nigam["naive_bayes"](counts, y, test_counts).tolist() == expected.tolist()
    X, test_X = map(nigam["frequencies"], (counts, test_counts))
    by_template = MaxEnt([Words(weighting="frequency")], l2=0.1).fit(texts, y)
    p = MaxEnt(l2=0.1).fit(X, y).predict_proba(test_X)
    assert p == pytest.approx(by_template.predict_proba(tests), abs=1e-6)


def test_the_experiment_prints_its_table_and_saves_its_plot(nigam, tmp_path, capsys):
    files = "webkb/pages", "20newsgroups/train", "20newsgroups/test"
    for seed, name in enumerate(files):
        path = tmp_path / f"{name}.jsonl.gz"
        path.parent.mkdir(exist_ok=True)
        rows = zip(*corpus(200, seed), strict=True)
        lines = [json.dumps({"text": text, "label": f"c{label}"}) for text, label in rows]
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
    nigam["main"]([str(tmp_path), "--iterations", "20", "--plot", str(tmp_path / "plot.png")])
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.split()[-2:] == ["webkb", "20newsgroups"]
    errors = [float(cell.rstrip("%")) for row in rows[:3] for cell in row.split()[-2:]]
    assert max(errors) < 35  # the commonest class alone would make 50%
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_corpus_is_named(nigam, tmp_path, capsys):
    with pytest.raises(SystemExit):
        nigam["main"]([str(tmp_path)])
    assert "pages.jsonl.gz" in capsys.readouterr().err
