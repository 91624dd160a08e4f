"""python-crfsuite's interface: write `from loglinear.compat import pycrfsuite`."""

from loglinear.compat.items import ItemSequence
from loglinear.compat.tagger import Tagger
from loglinear.compat.trainer import Trainer

__all__ = ["ItemSequence", "Tagger", "Trainer"]
