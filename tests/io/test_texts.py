import pytest

from loglinear.io import DataError, Schema, Source, examples, infer_schema


def test_fasttext_labels_may_stand_anywhere(read):
    text = "__label__a one two\n\nthree x__label__c __label__b\n"
    assert read("a.ft", text) == [("one two", "a"), ("three x__label__c", "b")]
    assert read("a.ft", "bare\n", Schema("text"), labelled=False) == [("bare", None)]


@pytest.mark.parametrize("line", ["bare", "__label__a __label__b both"])
def test_fasttext_training_needs_exactly_one_label(read, line):
    with pytest.raises(DataError, match="line 2: "):
        read("a.ft", f"__label__a one\n{line}\n", multi_label=False)


def test_a_folder_for_each_class(write, tmp_path):
    files = {"b/1": "two\r\nlines", "a/deep/2": "", "a/.DS_Store": b"\0", "a/1": "one"}
    for name, text in files.items():
        write(name, text, format="csv")
    source = Source(tmp_path)
    schema = infer_schema(source)
    assert list(examples([source], schema)) == [("one", "a"), ("", "a"), ("two\nlines", "b")]
    assert next(examples([Source(tmp_path / "b")], schema, labelled=False))[1] is None
    write("loose.csv", "x")
    with pytest.raises(DataError, match="no class's folder"):
        list(examples([source], schema))
