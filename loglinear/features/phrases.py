"""Find the phrases of a large list in sequences of characters or tokens.

From each unit, the key of the text so far is extended while a Bloom filter says that some phrase
may start with it. The filter also says which keys may be whole phrases, and a hash table then
confirms those. So a phrase costs a few bytes for each character, where a trie would cost dozens.
"""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.modular import multiply_add
from loglinear.engine.rows import ABSENT
from loglinear.engine.vectors import item, prefetch
from loglinear.features.index import Index
from loglinear.features.names import BASE, Names
from loglinear.limits import require

_BYTES_PER_MATCH = 80
_SPACE = ord(" ")
_THAI = 0xB8  # its second byte. From Thai onwards, most scripts put no space between words
_LETTER, _DIGIT = 1, 2
_AHEAD, _STEPS_AHEAD = 4, 3  # sites between a prefetch and its use; most searches end by then


class _Units(NamedTuple):
    """Site s holds spelling `which[s]`. `ends` has the class of each spelling's two ends."""

    which: Array
    bounds: Array
    keys: Array
    powers: Array
    ends: Array
    single: Array


class Phrases:
    """Different phrases in UTF-8, end to end, ready to be searched for."""

    def __init__(self, data: Array, bounds: Array) -> None:
        self.index = Index(data, bounds)
        self.longest, self.spaced = int(np.diff(bounds).max(initial=0)), bool(_SPACE in data)
        characters = int(np.count_nonzero(data & 0xC0 != 0x80))
        self.filter = np.zeros(1 << max(characters, 64).bit_length(), np.uint8)
        _fill(data, bounds, self.filter)

    def find(
        self, spellings: Names, single: Array, which: Array, bounds: Array, tokens: bool
    ) -> tuple[Array, Array, Array]:
        """The start, stop and phrase of each match, where site s reads `spellings[which[s]]`.

        A space in a phrase may fall between two `tokens`. It must, between two that would run
        together as one word or number, unless both are `single` characters.
        """
        _classify(*spellings, ends := np.zeros((len(single), 2), np.uint8))
        keys, powers = spellings.keys_and_powers()
        units = _Units(which, bounds, keys, powers, ends, single)
        stack, room = np.empty((self.longest + 2, 2), np.int64), 3 * len(which)
        while True:
            found = np.empty((3, room + 1), np.int64)
            count = _search(units, self.filter, tokens and self.spaced, stack, found)
            if count <= room:
                break
            require(
                _BYTES_PER_MATCH * count, f"{count:,} matches", "use fewer phrases that overlap"
            )
            room = count
        starts, stops, keys = found[:, :count]
        ids = self.index.ids(keys, spellings.take)  # a closed index asks for no names
        real = np.flatnonzero(ids != ABSENT)
        return starts[real], stops[real], ids[real]


@inline
def _probe(key: int, size: int) -> tuple[int, int, int]:
    """A key's byte of the filter, its bit there for "goes on", and its bit for "is a phrase"."""
    mixed = key * 0x2545F4914F6CDD1D
    return (mixed >> 28) & (size - 1), 1 << (mixed >> 24 & 3), 16 << (mixed >> 26 & 3)


@kernel
def _fill(data: Array, bounds: Array, bloom: Array) -> None:
    for i in range(len(bounds) - 1):
        key = 0
        for at in range(bounds[i], bounds[i + 1]):
            key = multiply_add(key, BASE, data[at] + 1)
            byte, goes_on, whole = _probe(key, len(bloom))
            if at + 1 == bounds[i + 1]:
                bloom[byte] |= whole
            elif data[at + 1] & 0xC0 != 0x80:
                bloom[byte] |= goes_on


@inline
def _class_at(data: Array, at: int) -> int:
    """Whether the character that starts there is a digit, or a letter of a script with spaces."""
    lead = data[at]
    if lead < 0x80:
        return _DIGIT if 48 <= lead <= 57 else _LETTER if 97 <= lead | 32 <= 122 else 0
    return _LETTER if 0xC3 <= lead < 0xE0 or (lead == 0xE0 and data[at + 1] < _THAI) else 0


@kernel
def _classify(data: Array, starts: Array, stops: Array, ends: Array) -> None:
    for i in range(len(starts)):
        last = stops[i] - 1
        if last >= starts[i]:
            while data[last] & 0xC0 == 0x80:
                last -= 1
            ends[i, 0], ends[i, 1] = _class_at(data, starts[i]), _class_at(data, last)


@inline
def _fetch_ahead(units: _Units, start: int, bloom: Array, spaces: bool) -> None:
    """Start fetching the filter's bytes for the first steps from a later site."""
    key = 0
    for site in range(start, min(start + _STEPS_AHEAD, len(units.which))):
        this = np.uintp(item(units.which, site))
        key = multiply_add(key, units.powers[this], units.keys[this])
        prefetch(bloom, _probe(key, len(bloom))[0])
        if spaces:
            key = multiply_add(key, BASE, _SPACE + 1)


@kernel
def _search(units: _Units, bloom: Array, spaces: bool, stack: Array, found: Array) -> int:
    """Count the likely matches, and write their start, stop and key while there is room."""
    count, room = 0, found.shape[1] - 1
    for example in range(len(units.bounds) - 1):
        end = units.bounds[example + 1]
        for start in range(units.bounds[example], end):
            _fetch_ahead(units, start + _AHEAD, bloom, spaces)
            site, key, waiting = start, 0, 0
            while True:
                this = np.uintp(item(units.which, site))
                key = multiply_add(key, units.powers[this], units.keys[this])
                byte, goes_on, whole = _probe(key, len(bloom))
                flags = item(bloom, byte) if units.powers[this] != 1 else 0  # 1: an empty token
                site, at = site + 1, np.uintp(min(count, room))
                found[0, at], found[1, at], found[2, at] = start, site, key
                count += flags & whole != 0
                if flags & goes_on and site < end and site - start < len(stack):
                    if spaces:
                        stack[waiting, 0] = site
                        stack[waiting, 1] = multiply_add(key, BASE, _SPACE + 1)
                        waiting += 1
                    after = np.uintp(item(units.which, site))
                    one_word = units.ends[this, 1] & units.ends[after, 0]
                    if not one_word or (units.single[this] and units.single[after]):
                        continue
                if not waiting:
                    break
                waiting -= 1
                site, key = stack[waiting, 0], stack[waiting, 1]
    return count
