"""Find orders, products and dates in support messages, with a lexicon and two patterns.

The messages are generated, so that the example needs no data.
"""

import random

from loglinear import SpanTagger
from loglinear.features import Lexicon, Matches, span_templates

PRODUCTS = ["desk lamp", "kettle", "rain jacket", "coffee grinder", "yoga mat", "toaster", "tent"]
FORMS = [
    "My |PRODUCT| from order |ORDER| arrived broken.",
    "Order |ORDER| was due on |DATE|. Where is it?",
    "I sent the |PRODUCT| back on |DATE|, with the box.",
    "Please call me about the refund.",
]


def message(draw):
    """A text, and its spans as (start, stop, label)."""
    values = {
        "PRODUCT": draw.choice(PRODUCTS),
        "ORDER": f"{draw.choice('ABC')}-{draw.randrange(10_000, 99_999)}",
        "DATE": f"{draw.randint(1, 28)} {draw.choice(['March', 'May', 'June'])}",
    }
    text, spans = "", []
    for part in draw.choice(FORMS).split("|"):
        if part in values:
            spans.append((len(text), len(text) + len(values[part]), part))
        text += values.get(part, part)
    return text, spans


def main():
    draw = random.Random(0)
    texts, spans = zip(*(message(draw) for _ in range(200)), strict=True)
    catalogue = Lexicon([*PRODUCTS, "bike pump"], lower=True)
    patterns = Matches({"code": r"\b[A-Z]-\d{5}\b", "day": r"\b\d\d? [A-Z][a-z]+"})
    tagger = SpanTagger([*span_templates(texts), catalogue, patterns]).fit(texts, spans)

    for span in tagger.predict(["The bike pump in order Z-40721 was due on 3 October."])[0]:
        print(f"{span.start}-{span.stop} {span.label} {span.text!r} {span.probability:.2f}")


if __name__ == "__main__":
    main()
