"""A StopIteration in a user's structure is an error, never the end of the examples."""

import pytest

from loglinear import LogLinear
from loglinear.structures import Chain

X, Y = [["a"], ["b"], ["stop"], ["a"]], [["A"], ["B"], ["B"], ["A"]]


def stopping(method):
    def stops(self, x, *rest):
        if x == ["stop"]:
            raise StopIteration
        return getattr(Chain, method)(self, x, *rest)

    return type("Stopping", (Chain,), {method: stops})()


def test_sites_and_labellings_are_not_cut_short():
    with pytest.raises(StopIteration):
        stopping("sites").all_sites(X)
    with pytest.raises(StopIteration):
        stopping("labelling").all_labellings(X, Y)


def test_predictions_are_not_cut_short():
    model = LogLinear(structure=stopping("output")).fit(X, Y)
    with pytest.raises((StopIteration, RuntimeError)):
        model.predict(X)
