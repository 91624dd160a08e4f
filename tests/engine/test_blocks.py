"""The scorer and the expectation engine against dense matrix products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from loglinear.engine.blocks import NODES
from loglinear.engine.jit import kernel
from loglinear.engine.layout import Grid, Layout
from loglinear.engine.rows import ABSENT, SparseRows, join, sparse, stack
from loglinear.engine.vectors import exp, load, store, zeros16
from loglinear.structures import Enumeration


def dense(rows, width):
    return csr_array((rows.full_values(), rows.ids, rows.indptr), (rows.height, width)).toarray()


def random_matrix(random, binary=False):
    present = random.random((30, 12)) < 0.3
    present[3] = False
    return present * (1.0 if binary else random.normal(size=present.shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [2, 5, 20, 37, 77])
@pytest.mark.parametrize("share", [1.0, 0.3, 0.05])
@pytest.mark.parametrize("form", ["sparse", "binary", "dense"])
def test_blocks_apply_the_matrix_and_its_transpose(dtype, labels, share, form):
    random = np.random.default_rng(labels)
    X, exists = random_matrix(random, form == "binary"), random.random((12, labels)) < share
    width = Enumeration().widths(labels)[0]
    pairs = None if share == 1 else np.flatnonzero(exists)
    layout = Layout([Grid(12, labels, pairs, NODES, width, dense=form == "dense")])
    features = {"dense": X, "sparse": sparse(X), "binary": SparseRows(*sparse(X)[:2])}[form]
    W, amounts = random.normal(size=exists.shape) * exists, random.normal(size=(30, width))
    operands, counts = layout.spread(W[exists].astype(dtype)), layout.blank(dtype)
    scores = np.zeros((30, width), dtype)
    for block in layout.blocks(0, features, dtype):
        block.score(operands[block.operand], scores)
        block.expect(amounts.astype(dtype), counts[block.operand])
    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(scores[:, :labels], X @ W, atol=tolerance)
    assert_allclose(layout.collect(counts), (X.T @ amounts[:, :labels])[exists], atol=tolerance)


def test_rows_stack_join_merge_and_renumber_as_matrices_do():
    random = np.random.default_rng(0)
    A, B = random_matrix(random), random_matrix(random, binary=True)
    a, b = sparse(A), SparseRows(*sparse(B)[:2])
    assert_array_equal(dense(stack([a, b]), 12), np.vstack([A, B]))
    both = join([a, b])
    assert both.repeats(12)
    assert not both.merged().repeats(12)
    assert_allclose(dense(both.merged(), 12), A + B)
    assert_array_equal(dense(a.take(np.array([5, 3, 5])), 12), A[[5, 3, 5]])
    halved = np.array([ABSENT if j % 2 else j // 2 for j in range(12)], np.uint32)
    assert_array_equal(dense(a.renumbered(halved), 6), A[:, ::2])
    assert_allclose(a.squared_norms(), (A**2).sum(axis=1))


@kernel
def exponentiate(values):
    for at in range(0, len(values), 16):
        store(values, at, exp(load(values, at, zeros16(values))))


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 86), (np.float64, 700)])
def test_the_vector_exponential_is_right_to_rounding(dtype, limit):
    x = np.linspace(-limit, limit, 16_000, dtype=dtype)
    x[:3] = -np.inf, -1e5, 0
    result = x.copy()
    exponentiate(result)
    assert_allclose(result, np.exp(x.astype(np.longdouble)), rtol=3 * np.finfo(dtype).eps)
