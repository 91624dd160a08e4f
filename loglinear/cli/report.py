"""How well a model of any kind did, as text or as JSON."""

import json
from typing import Any, NamedTuple

from loglinear import metrics


class Report(NamedTuple):
    """The figures for the data as a whole, and the score of each label and of any type of chunk.

    `decisions` has the gold and the predicted label of each, if a decision has one label.
    """

    totals: dict[str, Any]
    labels: dict[str, metrics.Score]
    decisions: tuple[list[str], list[str]] | None
    chunks: dict[str, metrics.Score] | None = None

    def headline(self) -> str:
        """The totals, one to a line."""
        lines = [
            f"{name:<14} {value:.4f}" if isinstance(value, float) else f"{name:<14} {value}"
            for name, value in self.totals.items()
            if value is not None
        ]
        if self.totals["unseen_labels"]:
            of_loss = "; log_loss leaves their examples out" * ("log_loss" in self.totals)
            lines[-1] += f" (counted as errors{of_loss})"
        else:
            del lines[-1]
        return "\n".join(lines) + "\n"

    def as_text(self) -> str:
        """The headline and the tables."""
        tables = [] if self.chunks is None else [metrics.score_table(self.chunks, "chunk")]
        tables.append(metrics.score_table(self.labels, "label" if self.decisions else "tag"))
        if self.decisions and (mistakes := metrics.commonest_confusions(*self.decisions)):
            tables.append(metrics.confusion_table(mistakes))
        return self.headline() + "".join(f"\n{table}\n" for table in tables)

    def as_json(self) -> str:
        """The same as one object."""
        found = self.totals | ({} if self.chunks is None else {"chunks": _rows(self.chunks)})
        found["labels"] = _rows(self.labels)
        if self.decisions:
            found["confusions"] = [
                {"gold": gold, "predicted": predicted, "count": count}
                for gold, predicted, count in metrics.commonest_confusions(*self.decisions)
            ]
        return json.dumps(found, indent=2, allow_nan=False) + "\n"


def rates(score: metrics.Score) -> dict[str, float]:
    """Precision, recall and F1 by name."""
    return {"precision": score.precision, "recall": score.recall, "f1": score.f1}


def _rows(scores: dict[str, metrics.Score]) -> dict[str, dict[str, float]]:
    return {name: rates(score) | {"support": score.support} for name, score in scores.items()}
