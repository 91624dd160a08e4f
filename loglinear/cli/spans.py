"""What `predict` and `evaluate` write for a `SpanTagger`."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import Any

from loglinear import SpanTagger, metrics
from loglinear.cli import console, feed, figures, scoring
from loglinear.cli.arguments import flag
from loglinear.escaping import json_line
from loglinear.io import Schema, Source, batches

_NO_SPAN = "(none)"


def predict(model: SpanTagger, sources: list[Source], schema: Schema, args: Namespace) -> None:
    """Write a line of JSON for each text."""
    _refuse(args, "top", "explain", "threshold")
    for source in sources:
        for batch in batches(source, schema, labelled=False):
            records = (
                ({} if key is None else {"id": key})
                | {"text": text, "spans": [span._asdict() for span in spans]}
                for key, text, spans in zip(batch.ids, batch.x, model.predict(batch.x), strict=True)
            )
            console.write("".join(map(json_line, records)))


def evaluate(model: SpanTagger, data: Iterable[feed.Piece], args: Namespace) -> None:
    """Write the totals, the score of each label, and the labels that are confused."""
    _refuse(args, "scheme", "summary", "counts")
    totals, scores, pairs = compare(model, data)
    mistakes = [(*pair, n) for pair, n in Counter(pairs).most_common() if pair[0] != pair[1]][:10]
    if args.json:
        labels = {label: scoring.rates(s) | {"support": s.support} for label, s in scores.items()}
        confusions = [{"gold": a, "predicted": b, "count": n} for a, b, n in mistakes]
        console.write(json.dumps(totals | {"labels": labels, "confusions": confusions}, indent=2))
    else:
        console.write(f"{scoring.headline(totals)}\n{metrics.score_table(scores)}")
        console.write(f"\n\n{metrics.confusion_table(mistakes)}" * bool(mistakes))
    console.write("\n")
    figures.draw(args.plot, "confusions", [a for a, _ in pairs], [b for _, b in pairs])


def compare(
    model: SpanTagger, data: Iterable[feed.Piece]
) -> tuple[dict[str, Any], dict[str, metrics.Score], list[tuple[str, str]]]:
    """The totals, each label's score, and the gold and predicted label of each stretch."""
    pairs, examples = [], 0
    for piece in data:
        examples += len(piece.y)
        for both in zip(piece.y, model.predict(piece.x), strict=True):
            gold, found = ({span[:2]: span[2] for span in spans} for spans in both)
            pairs += [(gold.get(at, _NO_SPAN), found.get(at, _NO_SPAN)) for at in gold | found]
    scores = metrics.class_scores(*zip(*pairs, strict=True)) if pairs else {}
    scores.pop(_NO_SPAN, None)
    overall, known = metrics.overall(scores), set(model.labels_)
    unseen = sum(score.support for label, score in scores.items() if label not in known)
    sizes = {"examples": examples, "spans": overall.support}
    return sizes | scoring.rates(overall) | {"unseen_labels": unseen}, scores, pairs


def _refuse(args: Namespace, *names: str) -> None:
    for name in names:
        if getattr(args, name, None):
            raise ValueError(f"{flag(name)} does not apply to a SpanTagger")
