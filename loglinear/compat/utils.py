"""sklearn-crfsuite's module of this name."""

from loglinear.compat.metrics import flatten

__all__ = ["flatten"]
