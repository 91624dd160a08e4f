"""All normalisation goes through one module, since `unicodedata` takes quadratic time."""

from pathlib import Path

import loglinear


def test_only_one_module_calls_the_quadratic_normaliser():
    root = Path(loglinear.__file__).parent
    callers = [p for p in root.rglob("*.py") if "unicodedata.normalize" in p.read_text("utf-8")]
    assert callers == [root / "unicode.py"]
