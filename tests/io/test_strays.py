"""Only labels become classes. All samples here are model-written."""

import pytest

from loglinear.io import DataError, Source, examples, infer_schema

pytestmark = [pytest.mark.usefixtures("any_block_size"), pytest.mark.filterwarnings("error")]

ROW = "1\tgo\t_\t{}\t_\t_\t_\t_\t_\t_\n\n"
SHAPES = {
    "a.conll": "go {}\n\n",
    "a.conllu": ROW,
    "a.crfsuite": "{}\tw=go\n\n",
    "a.svm": "{} 1:1\n",
    "a.ft": "__label__{} go\n",
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("spelt", ["7\xa0", "\u200b7", "7\u200e", "7\ufeff", "7\u200d", "7\x1a"])
def test_invisible_characters_are_no_part_of_a_label(read, name, spelt):
    plain, odd = SHAPES[name].format("7"), SHAPES[name].format(spelt)
    assert [y for _, y in read(name, plain + odd)] == [y for _, y in read(name, plain * 2)]


@pytest.mark.parametrize("name", SHAPES)
def test_files_joined_with_their_byte_order_marks(read, name):
    text = SHAPES[name].format("7")
    assert repr(read(name, f"\ufeff{text}" * 3)) == repr(read(name, text * 3))


def test_a_byte_order_mark_can_be_a_token(read):
    assert read("a.conll", "a X\n\ufeff X\n") == [(["a", "\ufeff"], ["X", "X"])]


def test_folders_that_look_alike_are_one_class(write, tmp_path):
    for folder in ("café", "cafe\u0301", "café\u200b", "café\xa0"):
        write(f"{folder}/1", "text", format="csv")
    source = Source(tmp_path)
    assert {y for _, y in examples([source], infer_schema(source))} == {"café"}


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize(
    "comment", ["# sent_id = 1\n", "# made by hand, in 2020\n\n", "#\n# newdoc\n", "#text = a b\n"]
)
def test_conll_comments_are_no_tokens(read, gap, comment):
    text = "# # B-NP O\nAnn NNP I-NP B-PER\n\n".replace(" ", gap)
    assert read("a.conll", (comment + text) * 3) == read("a.conll", text * 3)
    assert len(read("a.conll", text)[0][1]) == 2


def test_crfsuite_comments_are_no_tokens(read):
    assert read("a.crfsuite", "# made today\n#\tw=#\n") == [([[("w=#", 1.0)]], ["#"])]


@pytest.mark.parametrize(
    ("name", "top"),
    [
        ("a.conll", "Training data\n\n"),
        ("a.conll", "WORD TAG\n"),
        ("a.conll", "# note\n"),
        ("a.crfsuite", "Export\n"),
        ("a.crfsuite", "label\tfeatures\n"),
        ("a.svm", "2024\n"),
        ("a.ft", "# each line is __label__name and a text\n"),
    ],
)
def test_a_title_in_the_shape_of_an_example_is_named(read, name, top):
    body = "".join(SHAPES[name].format(label).rstrip() + "\n" for label in "121212")
    read(name, body)
    with pytest.warns(UserWarning, match="line 1: .*a title"):
        read(name, top + body)


@pytest.mark.parametrize("name", ["a.conll", "a.conllu", "a.svm", "a.ft"])
@pytest.mark.parametrize("title", ["Export", "My data of today"])
def test_any_other_title_is_refused(read, name, title):
    with pytest.raises(DataError, match="title"):
        read(name, f"{title}\n" + SHAPES[name].format("1") * 3)
