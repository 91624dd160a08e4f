import itertools

import numpy as np
import pytest
from scipy.special import expit

from loglinear import LogLinear, PerExampleStructure, check_structure
from loglinear.structures import Chain, Enumeration


@pytest.mark.parametrize("labels", [1, 2, 3, 5])
@pytest.mark.parametrize("structure", [Chain(), Enumeration()], ids=repr)
def test_our_structures_match_brute_force(structure, labels):
    check_structure(structure, labels=labels, seed=labels)


@pytest.mark.parametrize("structure", [Chain(), Enumeration()], ids=repr)
def test_more_labels_than_one_vector_holds(structure):
    check_structure(structure, [["a", "b"], ["c"]], labels=19)


class Subset(PerExampleStructure):
    """Each site takes label 0 or nothing, whatever the others do."""

    def sites(self, x):
        return x

    def labellings(self, sites, labels):
        return itertools.product((-1, 0), repeat=sites)

    def infer(self, nodes, edges):
        return np.logaddexp(0, nodes).sum(), expit(nodes), 0 * edges

    def decode(self, nodes, edges):
        return np.where(nodes[:, 0] > 0, 0, -1)


def test_an_unlinked_structure_passes_and_trains():
    check_structure(Subset(), labels=1)
    model = LogLinear(structure=Subset(), l2=0, bias=False)
    model.fit([[["a"], ["a"], ["a"], ["b"], ["b"], ["b"]]], [[1, 1, None, 1, None, None]])
    assert dict(model.weights_) == pytest.approx({("a", 1): np.log(2), ("b", 1): -np.log(2)})
    assert model.predict([[["b"], ["a"]]]) == [[None, 1]]


@pytest.mark.parametrize(
    ("method", "faulty", "message"),
    [
        ("infer", lambda _, n, e: (0.0, expit(n), 0 * e), "log Z differs"),
        ("infer", lambda _, n, e: (np.logaddexp(0, n).sum(), 0 * n, 0 * e), "marginals differ"),
        ("decode", lambda _, n, e: [0] * len(n), "not the best"),
        ("covariance", lambda *_: lambda direction: None, "covariance"),
        ("output", lambda _, x, labelling: labelling[1:], "differs from labels"),
    ],
)
def test_each_kind_of_fault_is_caught(method, faulty, message):
    with pytest.raises(AssertionError, match=message):
        check_structure(type("Faulty", (Subset,), {method: faulty})(), labels=1)
