"""Names in bulk give back the strings that they were made of."""

import numpy as np
import pytest

from loglinear.features.names import Names


@pytest.mark.parametrize("count", [0, 3, 500])
@pytest.mark.parametrize("odd", ["", "犬", "\ud800", "\n", "\0", "a\0b"])
def test_strings_survive_packing_in_any_order(count, odd):
    strings = [odd, *(f"wörd{n}" for n in range(count)), odd]
    names = Names.of(strings)
    assert names.strings() == strings
    chosen = np.random.default_rng(0).integers(len(strings), size=2 * len(strings))
    assert names.picked(chosen).strings() == [strings[n] for n in chosen]
