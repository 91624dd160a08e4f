"""What the estimators' methods take."""

from collections.abc import Callable, Iterable
from typing import Any

Examples = Any  # a list, generator, array, sparse matrix, data frame, `Parts` or Dask collection
Targets = Iterable[Any]
SampleWeight = Iterable[float] | float | None
Candidates = Iterable[Iterable[Any]] | Callable[[Any], Iterable[Any]] | None
Validation = tuple[Examples, Targets] | tuple[Examples, Targets, Candidates] | None
