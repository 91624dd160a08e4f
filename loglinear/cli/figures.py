"""`--plot FILE`."""

import gzip
import warnings
from collections.abc import Iterable
from pathlib import Path

from loglinear.cli import paths
from loglinear.warning import warn

_SIGNATURE = b"Matplotlib"  # which it writes into PNG and the vector formats
_UNSIGNED = (".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".gif", ".avif")


def check(path: str | None, taken: Iterable[str]) -> None:
    """Refuse, before any work is done, a picture that could not be written."""
    if path is None:
        return
    from loglinear import plots

    paths.check_output("--plot", path, taken, "a plot", _is_plot)
    plots.require()
    from matplotlib.backend_bases import FigureCanvasBase

    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot {path} needs a picture's extension, such as .png, .svg or .pdf")


def _is_plot(path: Path) -> bool:
    content = path.read_bytes()
    return _SIGNATURE in (gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)


def draw(path: str | None, figure: str, *data: object) -> None:
    """Save the figure that the named function of `loglinear.plots` makes."""
    if path is not None:
        from loglinear import plots

        tags = dict.fromkeys(("comment", "software", "xmp"), _SIGNATURE)  # each format takes one
        signed = {"pil_kwargs": tags} if path.lower().endswith(_UNSIGNED) else {}
        with warnings.catch_warnings(record=True) as caught:  # one comes for each missing glyph
            getattr(plots, figure)(*data).savefig(path, **signed)
        for first in caught[:1]:
            remedy = " Set font.family in a file matplotlibrc." * ("Glyph" in str(first.message))
            warn(f"{first.message}{remedy}")
