"""Warnings that point at the user's own line, however deep they arise."""

import inspect
import warnings


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn on behalf of the nearest caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)
