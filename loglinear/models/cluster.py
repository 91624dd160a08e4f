"""Dask collections as input."""

from typing import Any, TypeVar

F = TypeVar("F")


def is_partitioned(X: Any) -> bool:
    """Whether X is a Dask collection."""
    return hasattr(X, "__dask_graph__")


def per_partition(method: F) -> F:
    """Let a prediction method map over a Dask collection."""
    return method
