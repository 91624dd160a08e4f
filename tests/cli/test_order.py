"""`--order`."""

from loglinear import load


def test_a_second_order_tagger_is_trained_scored_and_inspected(cli):
    cli("train tags.conll -o m --order 2")
    assert load("m").weights_["transition", "B-NP", "I-NP", "O"] > 0
    assert "Highest triples" in cli("inspect m")
    assert cli("predict m tags.conll").split()[:4] == ["the", "D", "B-NP", "B-NP"]


def test_order_is_for_sequences_and_is_1_or_2(cli):
    assert "--order does not apply" in cli("train train.csv -o m --order 2", status=1)
    assert "order must be 1 or 2" in cli("train tags.conll -o m --order 3", status=1)
