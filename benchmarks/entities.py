"""Raw text to spans: accuracy with no options, speed against CRFsuite, and a `Lexicon`'s cost."""

import json
import re
import tempfile
from itertools import accumulate

from benchmarks import data
from benchmarks.harness import Run, timed
from benchmarks.lattices import made_up_lexicon
from loglinear import CRF, SpanTagger, metrics, tagging
from loglinear.features import Lower, Shape, span_templates

CLOSING, OPENING = set(",.;:)?!%"), set("(¿¡")


def japanese(part):
    rows = list(map(json.loads, data.lines(f"wikipedia-ner-ja/{part}.jsonl.gz")))
    return [row["text"] for row in rows], [list(map(tuple, row["label"])) for row in rows]


def rejoined(X, y):
    """Tagged tokens as running text, with no space before a comma and the like, and its spans."""
    texts, spans = [], []
    for words, tags in zip(X, y, strict=True):
        pairs = zip(["(", *words], words, strict=False)
        pieces = [" " * (a not in OPENING and b not in CLOSING) + b for a, b in pairs]
        stops = list(accumulate(map(len, pieces)))
        texts.append("".join(pieces))
        spans.append(
            [(stops[a] - len(words[a]), stops[b - 1], k) for a, b, k in tagging.to_spans(tags)]
        )
    return texts, spans


def as_documents(texts, spans, size=20):
    documents, moved = [], []
    for first in range(0, len(texts), size):
        some = texts[first : first + size]
        shifts = accumulate((len(text) + 1 for text in some), initial=0)
        each = zip(shifts, spans[first : first + size], strict=False)
        documents.append(" ".join(some))
        moved.append([(a + shift, b + shift, k) for shift, y in each for a, b, k in y])
    return documents, moved


def fitted(model, X, y, score):
    seconds, _ = timed(lambda: model.fit(X, y), 1)
    return Run(seconds, accuracy=score(model))


def chunk_f1(X, y):
    return lambda model: metrics.overall(metrics.chunk_scores(y, model.predict(X))).f1


def _japanese():
    train, test = japanese("train"), japanese("test")
    tags = [
        (list(map(list, X)), [tagging.from_spans(s, len(x)) for x, s in zip(X, y, strict=True)])
        for X, y in (train, test)
    ]
    lower, shape = Lower(), Shape()
    by_hand = [
        lower.at(-2, -1, 0, 1, 2),
        (lower * lower.at(1)).at(-2, -1, 0, 1),
        shape.at(-1, 0, 1),
    ]
    peer = fitted(CRF(by_hand), *tags[0], chunk_f1(*tags[1]))
    peer.setting = "our `CRF` on characters, their pairs and their scripts"
    ours = fitted(SpanTagger(), *train, lambda model: model.score(*test))
    return "fit wikipedia-ner-ja; F1", ours, peer


def _features(words):
    lower = ["<", "<", *map(str.lower, words), ">", ">"]
    return [
        [
            *(f"w={w}", f"s={w[-3:]}", f"p={w[:3]}", f"t={w.istitle()}", f"u={w.isupper()}"),
            *(f"{d}={lower[t + 2 + d]}" for d in range(-2, 3)),
        ]
        for t, w in enumerate(words)
    ]


def _crfsuite(X, y, texts, gold):
    """The glue that a user writes around it: a pattern for tokens, features, and offsets."""
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer("ap", {"max_iterations": 10}, False), pycrfsuite.Tagger()
    for words, tags in zip(X, y, strict=True):
        trainer.append(_features(words), tags)

    def spans(text):
        tokens = list(re.finditer(r"\w+(?:[-.]\w+)*|\S", text))
        chunks = tagging.to_spans(tagger.tag(_features([token[0] for token in tokens])))
        return [(tokens[a].start(), tokens[b - 1].end(), kind) for a, b, kind in chunks]

    with tempfile.TemporaryDirectory() as folder:
        trainer.train(path := f"{folder}/model")
        tagger.open(path)
        seconds, found = timed(lambda: list(map(spans, texts)))
    right = sum(len(set(a) & set(b)) for a, b in zip(found, gold, strict=True))
    f1 = 2 * right / sum(map(len, found + gold))
    return Run(seconds, accuracy=f1, setting="python-crfsuite, 10 features, no probabilities")


def entities():
    """Spans in running text"""
    yield _japanese()
    tokens, held = (data.sequences("conll2002-es", part) for part in ("train", "test"))
    train, (texts, gold) = rejoined(*tokens), rejoined(*held)
    peer, model = fitted(CRF(), *tokens, chunk_f1(*held)), SpanTagger()
    peer.setting = "our `CRF()` on the corpus's own tokens"
    yield (
        "fit conll2002-es as running text; F1",
        fitted(model, *train, lambda m: m.score(texts, gold)),
        peer,
    )

    peer = _crfsuite(*tokens, texts, gold)
    plain = Run(timed(lambda: model.predict(texts), 30)[0], accuracy=model.score(texts, gold))
    yield "text to spans with probabilities, in a batch", plain, peer
    seconds = timed(lambda: [model.predict([text]) for text in texts])[0]
    yield "the same, a sentence at a time", Run(seconds, accuracy=plain.accuracy), peer
    documents, spans = as_documents(texts, gold)
    seconds = timed(lambda: model.predict(documents), 30)[0]
    yield (
        "the same, 20 sentences to a text",
        Run(seconds, accuracy=model.score(documents, spans)),
        peer,
    )

    lexicon = made_up_lexicon(tokens[0])
    model = SpanTagger([*span_templates(texts), lexicon], tol=0.01).fit(*train)
    plain.setting = "our `SpanTagger()` without it"
    ours = Run(timed(lambda: model.predict(texts), 30)[0])
    yield "the batch, with a `Lexicon` of 300,000 made-up phrases", ours, plain
