"""All samples here are model-written."""

import pytest

from loglinear.io import DataError, Schema, batches, infer_schema

pytestmark = pytest.mark.usefixtures("any_block_size")

CONLL = "-DOCSTART- -X- O\n\nThe DT B\n#  # I\n\n\nGo VB O"
SENTENCES = [([["The", "DT"], ["#", "#"]], ["B", "I"]), ([["Go", "VB"]], ["O"])]
CONLLU = (
    "# text = I'm\n"
    "1-2\tI'm\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tI\tI\tPRON\tPRP\t_\t0\troot\t_\t_\n"
    "1.1\tso\tso\tADV\tRB\t_\t_\t_\t_\t_\n"
    "2\t'm\tbe\tAUX\tVBP\t_\t1\tcop\t_\t_\n"
)


@pytest.mark.parametrize("text", [CONLL, CONLL.replace(" ", "\t"), CONLL.replace("\n", " \r\n")])
def test_conll_columns(read, text):
    assert read("a.conll", text) == SENTENCES


def test_conll_label_can_be_any_column_after_the_word(read):
    assert read("a.conll", CONLL, label="2")[1] == ([["Go", "O"]], ["VB"])
    with pytest.raises(DataError, match="--label"):
        read("a.conll", CONLL, label="1")


def test_conll_gold_is_optional_only_for_prediction(read, write):
    schema = infer_schema(write("a.conll", CONLL))
    assert read("b.conll", "Go VB\n", schema, labelled=False) == [([["Go", "VB"]], None)]
    assert read("b.conll", CONLL, schema, labelled=False) == SENTENCES
    with pytest.raises(DataError, match=r"line 1: .*2 and a label"):
        read("b.conll", "Go VB\n", schema)


def test_a_model_of_plain_tokens_gets_words(read):
    assert read("a.conll", CONLL, Schema("tokens"))[0] == (["The", "#"], ["B", "I"])
    assert read("a.conll", "a\xa0b\n", Schema("tokens"), labelled=False) == [(["a\xa0b"], None)]


def test_conllu_gives_only_the_forms_of_words(read):
    assert read("a.conllu", CONLLU) == [(["I", "'m"], ["PRON", "AUX"])]
    assert read("a.conllu", CONLLU, label="XPOS")[0][1] == ["PRP", "VBP"]


def test_originals_take_one_more_column(write):
    def tagged(source):
        batch = next(batches(source, infer_schema(source)))
        return batch.originals[0].tagged(["p", "q"])

    assert tagged(write("a.conll", CONLL)) == "The DT B p\n#  # I q\n\n"
    expected = CONLLU.replace("root\t_\t_", "root\t_\t_\tp").replace("cop\t_\t_", "cop\t_\t_\tq")
    assert tagged(write("a.conllu", CONLLU)) == expected + "\n"


def test_crfsuite_values_and_escapes(read):
    text = "B\tw=a\\:b\tn:-2.5\tback\\\\:3\nI\n"
    assert read("a.crfsuite", text) == [
        ([[("w=a:b", 1.0), ("n", -2.5), ("back\\", 3.0)], []], ["B", "I"])
    ]


@pytest.mark.parametrize(("text", "y"), [("B\tf\n", ["B"]), ("\tf\n", None), ("f\n", None)])
def test_crfsuite_gold_is_told_from_attributes_by_the_labels(write, text, y):
    source = write("a.crfsuite", text)
    (batch,) = batches(source, Schema("features"), labelled=False, labels=["B", "I"])
    assert (batch.x, batch.y) == ([[[("f", 1.0)]]], [y])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.conll", CONLL + "\nhome NN\n", "line 8: .*2 column"),
        ("a.conllu", CONLLU + "3\tx\n", "line 6: .*has 10"),
        ("a.conllu", CONLLU + CONLLU, "line 8: .*blank line"),
        ("a.conllu", CONLLU.replace("AUX", "_"), "line 5: .*no UPOS"),
        ("a.crfsuite", "B\tf\n\tg\n", "line 2: .*label"),
        ("a.crfsuite", "B\tf\nI\tw:a\n", "line 2: .*'w:a'"),
    ],
)
def test_faults_are_reported_with_their_line(read, name, text, message):
    with pytest.raises(DataError, match=message):
        read(name, text)
