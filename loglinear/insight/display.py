"""How weights are written in explanations, summaries, reports and plots."""

from loglinear.escaping import printable
from loglinear.inference.weights import Key


def shown(value: object, longest: int = 60) -> str:
    """A user's name or label on one line. A long one loses its middle: ends tell names apart."""
    text = printable(str(value))
    text = text[:-1] + "␣" if text.endswith(" ") else text
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def key_cells(key: Key) -> tuple[str, str]:
    """The name and the labels of a weight."""
    return shown(key[0]), " → ".join(map(shown, key[1:]))
