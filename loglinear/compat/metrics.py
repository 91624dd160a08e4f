"""Scores for sequences of labels. `flat_x` is scikit-learn's `x` over all their tokens.

Only the two accuracies work without scikit-learn.
"""

from collections.abc import Iterable
from typing import Any

from loglinear.label_types import check_same_type
from loglinear.metrics import accuracy


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    """The labels of all sequences in one list."""
    return [label for labels in y for label in labels]


def _aligned(y_true: Any, y_pred: Any) -> tuple[list[Any], list[Any]]:
    gold, predicted = list(map(tuple, y_true)), list(map(tuple, y_pred))
    if len(gold) != len(predicted):
        raise ValueError(f"y_true has {len(gold)} sequences but y_pred has {len(predicted)}")
    for i, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
        if len(truth) != len(guess):
            raise ValueError(
                f"sequence {i} has {len(truth)} labels in y_true but {len(guess)} in y_pred"
            )
    check_same_type(flatten(gold), flatten(predicted), "the predictions")
    return gold, predicted


def _flat(name: str, y_true: Any, y_pred: Any, **options: Any) -> Any:
    import sklearn.metrics

    return getattr(sklearn.metrics, name)(*map(flatten, _aligned(y_true, y_pred)), **options)


def flat_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """The share of tokens labelled right."""
    return accuracy(*map(flatten, _aligned(y_true, y_pred)))


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """The share of sequences with every token labelled right; 0 if there are none."""
    gold, predicted = _aligned(y_true, y_pred)
    return sum(map(tuple.__eq__, gold, predicted)) / max(len(gold), 1)


def flat_precision_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """`sklearn.metrics.precision_score` over tokens."""
    return _flat("precision_score", y_true, y_pred, **kwargs)


def flat_recall_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """`sklearn.metrics.recall_score` over tokens."""
    return _flat("recall_score", y_true, y_pred, **kwargs)


def flat_f1_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """`sklearn.metrics.f1_score` over tokens."""
    return _flat("f1_score", y_true, y_pred, **kwargs)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **kwargs: Any) -> Any:
    """`sklearn.metrics.fbeta_score` over tokens."""
    return _flat("fbeta_score", y_true, y_pred, beta=beta, **kwargs)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **kwargs: Any) -> Any:
    """`sklearn.metrics.classification_report` over tokens."""
    return _flat("classification_report", y_true, y_pred, labels=labels, **kwargs)
