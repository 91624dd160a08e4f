import numpy as np
import pytest
from sklearn_crfsuite import metrics as theirs

from loglinear.compat import metrics

GOLD = [["A", "B", "O"], ["O"], ["B", "B"], []]
PREDICTED = [["A", "O", "O"], ["O"], ["A", "B"], []]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flat_accuracy_score", {}),
        ("sequence_accuracy_score", {}),
        ("flat_precision_score", {"average": "macro"}),
        ("flat_recall_score", {"average": "micro", "labels": ["A", "B"]}),
        ("flat_f1_score", {"average": "weighted", "labels": ["A", "B"]}),
        ("flat_fbeta_score", {"beta": 2, "average": "macro"}),
        ("flat_classification_report", {"labels": ["B", "A"], "digits": 3}),
    ],
)
def test_each_metric_equals_its_namesake(name, options):
    ours = getattr(metrics, name)(GOLD, PREDICTED, **options)
    assert ours == getattr(theirs, name)(GOLD, PREDICTED, **options)


def test_sequences_of_one_length_may_come_as_a_matrix():
    predicted = np.array([["A", "B"], ["A", "A"]], object)
    assert metrics.sequence_accuracy_score([["A", "B"], ["B", "A"]], predicted) == 0.5


def test_sequences_that_do_not_line_up_are_refused():
    with pytest.raises(ValueError, match="sequence 0 has 2 labels in y_true but 1"):
        metrics.flat_accuracy_score([["A", "B"], ["A"]], [["A"], ["B", "A"]])
    with pytest.raises(ValueError, match="y_true has 4 sequences but y_pred has 3"):
        metrics.sequence_accuracy_score(GOLD, PREDICTED[:3])
