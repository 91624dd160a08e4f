"""What the second order costs, against the same fit of the first."""

from benchmarks import data, sequences
from benchmarks.harness import Run, isolated, peak_megabytes, timed
from loglinear import CRF, metrics


def _fit(name, patterns, order):
    (X, y), (held, gold) = (data.sequences(name, part) for part in ("train", "test"))
    if name == "conll2000" and not patterns:
        X, held = ([[word for word, _ in rows] for rows in some] for some in (X, held))
    model = CRF(sequences.templates(name) if patterns else None, order=order)
    model.fit(X[:300], y[:300])  # loads the kernels
    seconds, _ = timed(lambda: model.fit(X, y), repeats=3)
    megabytes = peak_megabytes()
    if not metrics.are_chunk_tags(model.classes_.tolist()):
        return Run(seconds, None, model.score(held, gold), megabytes)
    f1 = metrics.overall(metrics.chunk_scores(gold, model.predict(held))).f1
    return Run(seconds, None, f1, megabytes)


def second_order():
    """Fits of `CRF(order=2)` (ours) and of `order=1` (peer); for chunks, the accuracy is F1"""
    for work, name, patterns in (
        ("conll2000, chunking.template", "conll2000", True),
        ("conll2000, words, default templates", "conll2000", False),
        ("conll2002-es, default templates", "conll2002-es", False),
        ("ud-english-ewt, 49 XPOS tags, default templates", "ud-english-ewt", False),
    ):
        yield work, *(isolated(_fit, name, patterns, order) for order in (2, 1))
