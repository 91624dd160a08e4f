"""The lattice against the chain and against MeCab, and the cost of a large `Lexicon`."""

import csv
import itertools
import random
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import Run, timed
from loglinear import CRF, Segmenter
from loglinear.features import Lexicon, token_templates
from loglinear.training.held_out import objective_on

IPADIC = Path("/usr/share/mecab/dic/ipadic")  # from Debian's mecab-ipadic


def japanese(part):
    """Texts without spaces, and their words as (start, stop, UPOS)."""
    X, y = [""], [[]]
    for line in data.lines(f"ud-japanese-gsd/ja_gsd-ud-{part}.conllu.gz"):
        cells = line.split("\t")
        if cells[0].isdigit():
            y[-1].append((len(X[-1]), len(X[-1]) + len(cells[1]), cells[3]))
            X[-1] += cells[1]
        elif not line.strip():
            X.append("")
            y.append([])
    return X[:-1], y[:-1]


def headwords():
    words = []
    for path in sorted(IPADIC.glob("*.csv")):
        with path.open(encoding="euc-jp", newline="") as file:
            words += [row[0] for row in csv.reader(file)]
    return words


def word_f1(predicted, gold):
    ours, theirs = ({(i, *s[:2]) for i, y in enumerate(Y) for s in y} for Y in (predicted, gold))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def one_pass(model, X, y):
    """The loss and its gradient on one thread, in float32, as training computes them."""
    fitted = model.fit(X, y)._model
    objective = objective_on(fitted.space, model._portions(X, y), 1, np.float32)
    weights = fitted.weights.astype(np.float32)
    return Run(timed(lambda: objective.evaluate(weights), 30)[0])


def _passes(X, y):
    characters, plain = list(map(list, X)), [[(a, b, "word") for a, b, _ in s] for s in y]
    for name, segments in (("UPOS", y), ("one label", plain)):
        tags = [[f"{'BI'[t > a]}-{k}" for a, b, k in s for t in range(a, b)] for s in segments]
        chain = one_pass(CRF(tol=0.01), characters, tags)
        chain.setting = "our `CRF()` on the characters, with B and I tags"
        ours = one_pass(Segmenter(arcs=10, tol=0.01), X, segments)
        yield f"a pass with segments of up to 10, {name}", ours, chain


def _cutting(X, y):
    import fugashi

    texts, gold = japanese("test")
    model, mecab = Segmenter(arcs=Lexicon(headwords())).fit(X, y), fugashi.Tagger("-Owakati")
    seconds, cut = timed(lambda: [mecab.parse(text).split() for text in texts], 30)
    ends = [np.cumsum([0, *map(len, words)]).tolist() for words in cut]
    theirs = [list(itertools.pairwise(some)) for some in ends]
    peer = Run(seconds, accuracy=word_f1(theirs, gold), setting="fugashi, unidic-lite, -Owakati")
    for threads, name in ((None, "every core"), (1, "one thread")):
        model.set_params(n_jobs=threads)
        seconds, found = timed(lambda: model.predict(texts), 30)
        ours = Run(seconds, accuracy=word_f1(found, gold))
        yield f"cut and tag ud-japanese-gsd test, {name}; word F1", ours, peer


def made_up_lexicon(X):
    draw, words, phrases = random.Random(0), [word for x in X for word in x], {}
    while len(phrases) < 300_000:  # a few are stretches of the corpus, so that many tokens match
        at, size = draw.randrange(len(words)), draw.randint(1, 3)
        phrase = words[at : at + size] if draw.random() < 0.1 else draw.choices(words, k=size + 1)
        phrases[" ".join(phrase)] = draw.choice(["person", "place", "firm"])
    return Lexicon(phrases)


def _tagging():
    (X, y), (test, _) = (data.sequences("conll2002-es", part) for part in ("train", "test"))
    runs = []
    for more in ([made_up_lexicon(X)], []):
        model = CRF([*token_templates(), *more], tol=0.01).fit(X, y)
        runs.append(Run(timed(lambda model=model: model.predict(test), 30)[0]))
    runs[1].setting = "our `CRF()` without it"
    return "tag conll2002-es with a `Lexicon` of 300,000 made-up phrases", *runs


def lattices():
    """Lattices and lexicons"""
    X, y = japanese("dev")
    yield from _passes(X, y)
    yield from _cutting(X, y)
    yield _tagging()
