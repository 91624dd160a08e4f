import gzip
import json

import pandas as pd
import pytest

from loglinear import CRF, MaxEnt, metrics
from loglinear.features import Patterns, Words


def sentences(path, encoding="utf-8", separator=" "):
    blocks = gzip.decompress(path.read_bytes()).decode(encoding).strip().split("\n\n")
    return [[line.split(separator) for line in block.split("\n")] for block in blocks]


def column(rows, number):
    return [[row[number] for row in sentence] for sentence in rows]


def records(path):
    return pd.DataFrame(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def chunk_f1(gold, predicted):
    return metrics.overall(metrics.chunk_scores(gold, predicted)).f1


@pytest.fixture(scope="module")
def corpora(shared):
    parts = "train", "test"
    news = [records(shared / f"data/20newsgroups/{part}.jsonl.gz") for part in parts]
    banking = [pd.read_csv(shared / f"data/banking77/{part}.csv.gz") for part in parts]
    return {
        "20newsgroups": [(table.text, table.label) for table in news],
        "banking77": [(table.text, table.category) for table in banking],
    }


@pytest.mark.parametrize(
    ("corpus", "weighting", "least"),
    [
        ("20newsgroups", "tfidf", 0.85),
        ("20newsgroups", "binary", 0.78),
        ("20newsgroups", "count", 0.77),
        ("20newsgroups", "frequency", 0.77),
        *[
            ("banking77", weighting, 0.87)
            for weighting in ("tfidf", "binary", "count", "frequency")
        ],
    ],
)
def test_the_default_prior_suits_each_weighting(corpora, corpus, weighting, least):
    train, test = corpora[corpus]
    tol = 0.1 if weighting == "count" else 1e-4  # the prior is under test, not the solver
    assert MaxEnt([Words(weighting=weighting)], tol=tol).fit(*train).score(*test) >= least


def test_default_templates_read_japanese_titles(shared):
    table = records(shared / "data/livedoor-news/articles.jsonl.gz")
    titles, held = table.text.str.partition("\n")[0], table.index % 5 == 0
    model = MaxEnt().fit(titles[~held], table.label[~held])
    assert model.score(titles[held], table.label[held]) >= 0.8


def test_conll2000_reaches_crfsuites_optimum(shared):
    train, test = (
        sentences(shared / f"data/conll2000/{part}.txt.gz") for part in ("train", "test")
    )
    model = CRF([Patterns.from_file(shared / "cases/chunking.template")], bias=False, l2=2)
    model.fit(train, column(train, 2))
    assert len(model.weights_) == 456_807
    assert model.result_.objective == pytest.approx(12768.95, rel=1e-4)
    assert chunk_f1(column(test, 2), model.predict(test)) >= 0.935


def test_default_templates_tag_parts_of_speech(shared):
    def read(part):
        rows = sentences(shared / f"data/ud-english-ewt/en_ewt-ud-{part}.conllu.gz", separator="\t")
        words = [[row for row in sentence if row[0].isdigit()] for sentence in rows]
        return column(words, 1), column(words, 3)

    assert CRF().fit(*read("train")).score(*read("test")) >= 0.948


def test_default_templates_tag_morphology(shared):
    def read(part):
        rows = sentences(shared / f"data/ud-slovak-snk/sk_snk-ud-{part}.conllu.gz", separator="\t")
        words = [[row for row in sentence if row[0].isdigit()] for sentence in rows]
        return column(words, 1), [[f"{row[3]}|{row[5]}" for row in some] for some in words]

    model = CRF().fit(*read("dev"))
    assert model.result_.converged
    assert model.result_.proven
    assert model.score(*read("test")) >= 0.775


def test_default_templates_find_entities(shared):
    train, test = (
        sentences(shared / f"data/conll2002-es/esp.{part}.gz", "latin-1")
        for part in ("train", "testb")
    )
    model = CRF().fit(column(train, 0), column(train, 2))
    assert chunk_f1(column(test, 2), model.predict(column(test, 0))) >= 0.80
