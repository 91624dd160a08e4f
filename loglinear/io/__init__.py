"""Read data files as streams of examples."""

from loglinear.io.batch import Batch, Original, Rows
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
