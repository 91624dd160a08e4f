"""Threads and memory stay within what the process is given."""

from types import SimpleNamespace

import joblib
import psutil
import pytest

from loglinear import CRF, MaxEnt, limits
from loglinear.engine import threads


@pytest.fixture
def quota_of_six(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    for library in ("OMP", "NUMBA", "MKL", "OPENBLAS"):
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "64"}, 6),
        ({"OMP_NUM_THREADS": ""}, 6),
        ({"OMP_NUM_THREADS": "0"}, 6),
        ({"OMP_NUM_THREADS": "4", "NUMBA_NUM_THREADS": "2"}, 2),
    ],
)
def test_default_threads_obey_the_environment(quota_of_six, monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert threads.thread_count(None) == threads.thread_count(-1) == expected
    assert threads.thread_count(-2) == max(1, expected - 1)
    assert threads.thread_count(8) == 8


@pytest.mark.parametrize(("at_start", "expected"), [("", 6), ("1", 1)])
def test_a_local_cluster_does_not_limit_later_fits(quota_of_six, monkeypatch, at_start, expected):
    pytest.importorskip("distributed")
    config = pytest.importorskip("dask.config")
    monkeypatch.setattr(threads, "_OPENMP_AT_START", at_start)
    for name, value in config.get("distributed.nanny.pre-spawn-environ").items():
        monkeypatch.setenv(name, str(value))
    assert threads.thread_count(None) == expected


def test_free_memory_is_the_least_of_the_system_and_the_container(monkeypatch, tmp_path):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=5000))
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)  # as on Windows and macOS
    monkeypatch.setattr(limits, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    assert limits.free_memory() == 5000
    for text, expected in [("max\n", 5000), ("3000\n", 3000)]:
        (tmp_path / "memory.max").write_text(text)
        assert limits.free_memory() == expected


def test_one_prediction_does_not_wait_to_count_the_cores(monkeypatch):
    classifier, tagger = MaxEnt().fit(["a b", "c d"], [0, 1]), CRF().fit([["a", "b"]], [[0, 1]])
    monkeypatch.delattr(threads, "_cores")
    assert classifier.predict(["a b"]).tolist() == [0]
    assert tagger.predict([["a", "b"]]) == [[0, 1]]


def test_shared_work_keeps_its_order_and_raises_the_first_error():
    assert threads.map_shared(lambda n: n * n, range(50), 3) == [n * n for n in range(50)]
    assert threads.map_shared(str, [], 3) == []
    with pytest.raises(IndexError, match=r"^7$"):
        threads.map_shared(lambda n: n < 7 or fail(IndexError(n)), range(50), 3)


def fail(error):
    raise error
