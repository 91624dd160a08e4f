"""The list that `predict` returns when each answer is itself a sequence."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Answers(list[T]):
    """A plain list, except that numpy joins such lists answer by answer, however long each is.

    That is how `cross_val_predict` gathers its folds.
    """

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Any, options: dict[str, Any]
    ) -> Any:
        if function is np.concatenate:
            args = ([np.fromiter(part, object, len(part)) for part in args[0]], *args[1:])
        return np.empty(0).__array_function__(function, (np.ndarray,), args, options)
