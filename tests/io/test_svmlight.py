import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from loglinear.io import DataError, Schema, Source, batches


def test_it_reads_what_scikit_learn_writes(tmp_path, any_block_size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < 0.2)
    y = rng.integers(-1, 3, 40)
    dump_svmlight_file(x, y, str(tmp_path / "a.svm"), comment="made up", query_id=y + 1)
    found = list(batches(Source(tmp_path / "a.svm"), Schema("matrix", width=9)))
    np.testing.assert_allclose(sparse.vstack([batch.x for batch in found]).toarray(), x)
    assert [label for batch in found for label in batch.y] == list(map(str, y))


def test_spellings_of_a_number_are_one_label(read):
    assert [y for _, y in read("a.svm", "+1 1:1\n1.0 2:1 # why\n1\n")] == ["1"] * 3


def test_indices_past_the_width(read):
    ((x, y),) = read("a.svm", "5:2 1:3\n", Schema("matrix", width=2, sparse=True), labelled=False)
    assert (x.toarray().tolist(), y) == ([[0, 3]], None)
    with pytest.raises(DataError, match=r"line 1: index 2 .*from 0"):
        read("a.svm", "1 2:2\n", Schema("matrix", width=2))


@pytest.mark.parametrize(
    "line",
    ["1 2", "1 2:", "1 2:3:4", "1 -2:1", "1 2.5:1", "1 2:nan", "1 2:1 2:1", "2:1", "1,2 3:1"],
)
def test_faults_are_reported_with_their_line(read, line):
    with pytest.raises(DataError, match="line 3: "):
        read("a.svm", f"1 1:1\n0\n{line}\n1 1:1\n")
