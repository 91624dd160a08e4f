"""`--plot FILE`."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from loglinear.cli import paths


def check(path: str | None, taken: Iterable[str]) -> None:
    """Refuse, before any work is done, a picture that could not be written."""
    if path is None:
        return
    from loglinear import plots

    paths.check_output("--plot", path, taken)
    plots.require()
    from matplotlib.backend_bases import FigureCanvasBase

    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot {path} needs a picture's extension, such as .png, .svg or .pdf")


def draw(path: str | None, figure: str, *data: Any) -> None:
    """Save the figure that the named function of `loglinear.plots` makes."""
    if path is not None:
        from loglinear import plots

        with warnings.catch_warnings(record=True) as caught:  # one comes for each missing glyph
            getattr(plots, figure)(*data).savefig(path)
        for first in caught[:1]:
            remedy = " Set font.family in a file matplotlibrc." * ("Glyph" in str(first.message))
            warnings.warn(f"{first.message}{remedy}", stacklevel=1)
