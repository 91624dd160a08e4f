"""A custom template: does a prepositional phrase attach to the verb or to the noun?

    python examples/ppattach.py FOLDER

FOLDER holds `training.gz` and `test.gz` from Adwait Ratnaparkhi's 1994 data. A line has a sentence
number, a verb, its object, a preposition, the preposition's object, and the answer, V or N.
"""

import gzip
import sys
from itertools import combinations
from pathlib import Path

from loglinear import MaxEnt
from loglinear.features import input_template

ROLES = ("verb", "noun", "preposition", "object")


@input_template("heads")
def heads(words):
    """Each head word alone, and each group of them that has the preposition."""
    named = [f"{role}={word.lower()}" for role, word in zip(ROLES, words, strict=True)]
    yield from named
    preposition = named.pop(ROLES.index("preposition"))
    for size in (1, 2, 3):
        for group in combinations(named, size):
            yield " ".join([preposition, *group])


def read(path):
    with gzip.open(path, "rt", encoding="ascii") as file:
        rows = [line.split() for line in file]
    return [row[1:5] for row in rows], [row[5] for row in rows]


def main(folder):
    model = MaxEnt([heads]).fit(*read(folder / "training.gz"))
    print(f"test accuracy: {model.score(*read(folder / 'test.gz')):.4f}")
    for phrase in ("bought shares of stock", "put money into bonds"):
        verb = model.predict_proba([phrase.split()])[0, 1]
        print(f"{phrase}: p(attaches to the verb) = {verb:.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
