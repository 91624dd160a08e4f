"""A semi-Markov CRF, which labels whole segments. The data is model-written.

    python examples/semi_markov.py

x is a list of tokens, and y a list of (start, stop, label) that covers it.
"""

from itertools import accumulate

from loglinear import Segmenter
from loglinear.features import First, Last, Length, Word, input_template


@input_template("digits")
def digits(words):
    """A feature of the whole segment, which a chain cannot have."""
    yield "".join("d" if word[0].isdigit() else "x" for word in words)


TEMPLATES = [First(Word()), Last(Word()), Length(), digits]
ADDRESSES = [
    "12|Mill Road|Great Ashby",
    "7|Old Kiln Lane|Ely",
    "140|Station Road|Upper Wick",
    "3|Long Acre Lane|Great Barton",
    "58|Abbey Lane|Wells",
]


def segments(address):
    ends = list(accumulate((len(field.split()) for field in address.split("|")), initial=0))
    return list(zip(ends, ends[1:], ("number", "street", "town"), strict=False))


if __name__ == "__main__":
    X = [address.replace("|", " ").split() for address in ADDRESSES]
    model = Segmenter(TEMPLATES, arcs=3).fit(X, map(segments, ADDRESSES))
    print(model.predict([["9", "New", "Barn", "Road", "Upper", "Dean"]])[0])
