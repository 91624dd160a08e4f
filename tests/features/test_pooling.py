import random

import pytest

from loglinear.features.pooling import pooled


def test_equal_tokens_share_a_number_in_the_order_first_met():
    draw = random.Random(0)

    def word():
        return "".join(draw.choices("aé語\0\ud800", k=draw.randrange(4)))

    def token():
        row = [word() for _ in range(draw.randrange(3))]
        return draw.choice([word(), row, tuple(row)])

    tokens = [token() for _ in range(5000)]
    distinct, numbers = pooled(tokens)
    assert list(map(repr, distinct)) == list(dict.fromkeys(map(repr, tokens)))
    assert [distinct[n] for n in numbers] == tokens


class Text(str):
    pass


@pytest.mark.parametrize("other", [1, None, {"a": 1}, Text("a"), ["a", 1], (Text("a"),), [["a"]]])
def test_only_text_is_pooled(other):
    assert pooled(["a", ["a"], other]) is None
