"""Values for the `scoring` parameter of scikit-learn's searches and cross-validation."""

from typing import Any

from loglinear.compat import metrics


def flat_accuracy(estimator: Any, X: Any, y: Any) -> float:
    """The share of tokens that the estimator labels right."""
    return metrics.flat_accuracy_score(y, estimator.predict(X))


def sequence_accuracy(estimator: Any, X: Any, y: Any) -> float:
    """The share of sequences in which the estimator labels every token right."""
    return metrics.sequence_accuracy_score(y, estimator.predict(X))
