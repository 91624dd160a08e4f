import io
import sys

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, plots

BAD_MATH = r"$\nosuch{$"


@pytest.fixture(scope="module")
def tagger():
    X = [[["a"], [BAD_MATH], ["a"]], [["a"], [BAD_MATH]]]
    return CRF(transitions="seen").fit(X, [["O", BAD_MATH, "O"], ["O", BAD_MATH]])


def texts(labels):
    return [label.get_text() for label in labels]


def test_convergence_draws_the_history(tagger):
    objective, excess = (axes.lines[0].get_ydata() for axes in plots.convergence(tagger).axes)
    assert tuple(objective) == tagger.result_.history
    assert excess[0] == pytest.approx(1 - tagger.result_.objective / objective[0])


def test_the_bars_are_each_labels_highest_weights():
    model = MaxEnt().fit([{"a": 2, "b": 1, "c": 0.1}, {"d": 1}], ["x", "y"])
    first, second = plots.top_weights(model, top=2).axes
    assert (first.get_title("left"), texts(first.get_yticklabels())) == ("x", ["a", "b"])
    assert [bar.get_width() for bar in second.patches] == [model.weights_["d", "y"]]


def test_many_labels_are_cut_down_and_the_title_says_so():
    figure = plots.top_weights(MaxEnt().fit(np.eye(30), np.arange(30)), top=1)
    assert len(figure.axes) == 24 and "24 of 30 labels" in figure.get_suptitle()


def test_transitions_go_from_rows_to_columns_and_absent_ones_are_blank(tagger):
    axes = plots.transitions(tagger).axes[0]
    cells = axes.images[0].get_array()
    assert texts(axes.get_yticklabels()) == [BAD_MATH, "O"]
    assert cells[1, 0] == tagger.weights_["transition", "O", BAD_MATH] != cells[0, 1]
    assert cells.mask.tolist() == [[True, False], [False, True]]
    with pytest.raises(ValueError, match="no transitions"):
        plots.transitions(MaxEnt().fit(np.eye(2), [0, 1]))


def test_confusions_have_a_row_for_each_gold_label():
    axes = plots.confusions(list("aaaab"), list("aaacb")).axes[0]
    assert axes.images[0].get_array().tolist() == [[0.75, 0, 0.25], [0, 1, 0], [0, 0, 0]]
    numbers = {text.get_position(): text.get_text() for text in axes.texts}
    assert numbers == {(0, 0): "3", (2, 0): "1", (1, 1): "1"}


def test_users_text_is_never_parsed_as_mathematics(tagger):
    figures = plots.top_weights(tagger), plots.transitions(tagger)
    for figure in (*figures, plots.confusions([BAD_MATH, "a"], ["a", "a"])):
        figure.savefig(io.BytesIO(), dpi=30)  # parsing would raise
        assert figure.canvas.manager is None  # pyplot does not hold it


def test_without_matplotlib_the_error_names_the_extra(tagger, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r"loglinear\[plot\]"):
        plots.transitions(tagger)
