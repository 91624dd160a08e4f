"""Read data files as streams of examples."""

from loglinear.io.batch import Batch, Original
from loglinear.io.errors import DataError
from loglinear.io.inference import infer_schema
from loglinear.io.reading import batches, examples
from loglinear.io.schema import Schema
from loglinear.io.source import FORMATS, Source

__all__ = [
    "FORMATS",
    "Batch",
    "DataError",
    "Original",
    "Rows",
    "Schema",
    "Source",
    "batches",
    "examples",
    "infer_schema",
]


def __getattr__(name: str) -> type:
    """Only a table needs the code of the features, which takes longer to load than all this."""
    if name != "Rows":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from loglinear.io.tables.rows import Rows

    return Rows
