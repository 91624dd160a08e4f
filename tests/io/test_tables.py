"""All samples here are model-written."""

import json

import pytest

from loglinear.io import DataError, Schema, batches, infer_schema

pytestmark = pytest.mark.usefixtures("any_block_size")

CLEAN = "label,text\npos,a fine film\nneg,dull\n"
ROWS = [("a fine film", "pos"), ("dull", "neg")]
FIELDS = "age,colour,label\n31,red,a\n4.5,blue,b\n7,red,a\n"
CHOICES = "who;mode;choice;cost\n1;1;0;5\n1;2;1;3\n2;1;1;4\n2;2;0;6\n2;3;0;2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN,
        "Reviews of May\n" + CLEAN,
        "Reviews of May,\n" + CLEAN,
        "Reviews,May\n" + CLEAN,
        "Reviews, as of May\n\nBy;Ann\n" + CLEAN.replace(",", ";"),
        CLEAN + "# the end\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n,\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        'TEXT,Label\n"a fine film", "pos" \ndull,neg\n',
        ",label,url,text\n0,pos,u,a fine film\n1,neg,v,dull\n",
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_untidy_files_read_like_the_clean_one(read, write, name, text):
    assert read(name, text) == ROWS
    assert read(name, text, infer_schema(write("clean.csv", CLEAN))) == ROWS


@pytest.mark.parametrize("separator", ",\t")
def test_quoted_cells_keep_line_breaks_separators_and_quotes(read, separator):
    text = 'label|text\na|"one\n\n""two""| three| 3"\nb|four\n'.replace("|", separator)
    first = 'one\n\n"two"| three| 3'.replace("|", separator)
    assert read("a.csv", text) == [(first, "a"), ("four", "b")]


def test_a_title_as_wide_as_the_table_is_told_by_a_name_below_it(read):
    text = "Report, May, final\n" + FIELDS.replace("label", "kind")
    assert read("a.csv", text, label="kind") == read("a.csv", FIELDS)


def test_a_cell_of_several_megabytes(read, monkeypatch):
    monkeypatch.setattr("loglinear.io.source.BLOCK", 2**16)
    long = "word, word\n" * 500_000 + "end"
    assert read("a.csv", f'label,text\na,"{long}"\nb,x\n') == [(long, "a"), ("x", "b")]


def test_a_stray_quote_in_tsv_swallows_no_row(read):
    texts = ['"opens here', "plain", 'a 12"', '"So" it goes', '"never closed']
    rows = [(text, "a") for text in texts]
    assert read("a.tsv", "label\ttext\n" + "".join(f"a\t{t}\n" for t in texts)) == rows
    assert read("a.tsv", "text\tlabel\n" + "".join(f"{t}\ta\n" for t in texts)) == rows


def test_words_that_look_missing_or_numeric_stay_what_they_are(read):
    rows = read("a.csv", "label,text\nNA,null\n007,NA\n", keep_label=["NA"])
    assert rows == [("null", "NA"), ("NA", "007")]


def test_accents_do_not_split_a_label_or_a_category(read):
    rows = read("a.csv", "kind,label\ncafé,thé\ncafe\u0301,the\u0301\n")
    assert rows == [({"kind": "café"}, "thé")] * 2


def test_empty_cells_of_numbers_are_left_out(read):
    rows = read("a.csv", FIELDS + ",red,b\nNA,,a\n")
    assert rows[1] == ({"age": 4.5, "colour": "blue"}, "b")
    assert rows[3:] == [({"colour": "red"}, "b"), ({"colour": ""}, "a")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "pos\n", "line 4: .*1 cell"),
        (CLEAN + "pos,one,two\n", "line 4: .*3 cell"),
        (CLEAN + 'pos,"two\nlines"\nNA,no label\n', "line 6: .*--missing NA .*--keep-label NA"),
        (CLEAN + 'pos,"open\nneg,next\n', "line 4: .*not closed"),
        ("label,text,text\na,b,c\n", "line 1: two columns"),
        ("label,text\n", "no rows"),
        ("x;label\n1.501;a\n2.255;b\n", "line 2: '1.501' in column 'x' .*--decimal"),
        ("d,label\n01/02/2024,a\n03/02/2024,b\n", "line 2: .* column 'd' .*--date-order"),
        (FIELDS + "inf,red,a\n", "line 5: 'inf' in column 'age'"),
        (FIELDS + "1_2,red,a\n", "line 5: '1_2'"),
        (FIELDS + "5,red,a\n" * 1000 + "old,red,a\n", "line 1005: 'old' .*--categories"),
        ("a,b\nx,y\nx,y\n", "'a', 'b' is the label.*--label"),
        ("5.1,3.5,rose\n4.9,3.1,rose\n", "line 1: .*add a header"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_are_reported_with_their_line(read, text, message):
    with pytest.raises(DataError, match=message):
        read("a.csv", text)


def test_identifiers_and_codes_are_not_taken_as_numbers(write):
    rows = "".join(f"{i % 7},{i},k{i * i},0{i % 3},{i % 5}.5,{'ab'[i % 2]}\n" for i in range(30))
    source = write("a.csv", "user_id,n,key,zip,size,Class\n" + rows)
    assert infer_schema(source).describe() == (
        "label: 'Class'; numbers: 'size'; categories: 'zip'; ignored: 'user_id', 'n', 'key'"
    )
    schema = infer_schema(source, numbers=["N"], categories=["user_id"], ignore=["zip"])
    assert (schema.numbers, schema.categories) == (("n", "size"), ("user_id",))


def test_beside_a_text_other_columns_are_features_only_on_request(read):
    text = "label,text,stars\npos,fine,5\n"
    assert read("a.csv", text) == [("fine", "pos")]
    assert read("a.csv", text, numbers=["stars"]) == [({"text": "fine", "stars": 5.0}, "pos")]
    with pytest.raises(DataError, match=r"no column 'body'.*--text"):
        read("a.csv", text, text=["body"])


def test_the_only_plausible_label_is_taken(read):
    text = "words,mood\nit was a fine film,up\nit was a dull film,down\n"
    assert read("a.csv", text) == [("it was a fine film", "up"), ("it was a dull film", "down")]


def test_later_files_may_differ_in_format_order_and_gold(read, write):
    schema = infer_schema(write("a.csv", FIELDS))
    schema = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    later = '{"Colour": 7, "extra": [], "AGE": "2"}\n'
    assert read("b.jsonl", later, schema, labelled=False) == [({"age": 2.0, "colour": "7"}, None)]
    with pytest.raises(DataError, match="--label"):
        read("b.jsonl", later, schema)
    with pytest.raises(DataError, match="no column 'age'"):
        read("b.csv", "colour,label\nred,a\n", schema)
    with pytest.raises(DataError, match="cannot take the conll format"):
        read("b.conll", "a b\n", schema)


@pytest.mark.parametrize(
    "value", [{}, {"kind": "x"}, {"kind": "text", "text": 3}, {"kind": "columns"}, {"what": 1}]
)
def test_a_damaged_schema_is_refused(value):
    with pytest.raises(ValueError, match="schema"):
        Schema.from_json(value)


def test_label_tab_text_needs_no_header(read, write):
    text = "review\tfine\nnews\tdull, and long\nreview\tgood\n"
    assert read("a.tsv", text) == [
        ("fine", "review"),
        ("dull, and long", "news"),
        ("good", "review"),
    ]
    schema = infer_schema(write("a.tsv", text))
    assert read("b.tsv", "so, so\nbad\n", schema, False) == [("so, so", None), ("bad", None)]
    assert read("b.csv", CLEAN, schema) == ROWS


def test_an_unknown_header_is_not_taken_for_an_example(read):
    text = "mood\twords\nup\tit was a fine film\n"
    with pytest.raises(DataError, match="--label"):
        read("a.tsv", text)
    with pytest.raises(DataError, match="--text"):
        read("a.tsv", text, Schema("text"), labelled=False)


def test_an_empty_text_still_gets_its_answer(read):
    assert len(read("a.csv", 'text\none\n""\n\ntwo\n', Schema("text"), labelled=False)) == 3


def test_a_model_of_a_matrix_takes_columns_by_position(write):
    source = write("a.csv", "p,label,q\n1,a,2\n")
    (batch,) = batches(source, Schema("matrix", width=2))
    assert (batch.x.toarray().tolist(), batch.y) == ([[1, 2]], ["a"])
    with pytest.raises(DataError, match="takes 3 columns"):
        list(batches(source, Schema("matrix", width=3)))


def test_json_values_read_as_they_are_written(read):
    text = '{"label": 1, "text": "a\\ud83d", "meta": {}}\n{"label": true, "text": null}\n'
    assert read("a.jsonl", text) == [("a\ufffd", "1"), ("", "true")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("[1]", "not a JSON object"),
        ('{"label": "a",', "not JSON"),
        ("[" * 5000, "JSON"),
        ('{"label": "a"}', "no key 'text'"),
        ('{"label": ["a"], "text": ""}', "list"),
    ],
    ids=range(5),
)
def test_bad_json_lines_are_reported(read, line, message):
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        read("a.jsonl", '{"label": "a", "text": "b"}\n\n' + line)


def test_json_objects_may_each_have_their_own_keys(read):
    text = '{"label": "a", "p": 1}\n{"label": "b", "q": 2}\n'
    assert read("a.jsonl", text) == [({"p": 1.0}, "a"), ({"q": 2.0}, "b")]
    late = read("a.jsonl", text * 600 + '{"label": "a", "r": 3}')
    assert late[-1] == ({"r": 3.0}, "a")


def test_rows_of_candidates_join_into_choices(read):
    first, second = read("a.csv", CHOICES, group="who", label="choice", candidate="mode")
    assert first == ([{"cost": 5.0, "mode": "1"}, {"cost": 3.0, "mode": "2"}], 1)
    assert (len(second[0]), second[1]) == (3, 0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1;3;1;4", "line 7: .*sort"),
        ("2;4;1;4", "line 4: .*2 chosen"),
        ("3;1;0;4", "line 7: .*0 chosen"),
        ("3;1;maybe;4", "line 7: .*'maybe'"),
    ],
)
def test_broken_choices_are_reported(read, row, message):
    with pytest.raises(DataError, match=message):
        read("a.csv", CHOICES + row, group="who", label="choice")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_repeated_header_is_not_a_class(read, mark):
    with pytest.raises(DataError, match="line 4: this row repeats the header"):
        read("a.csv", CLEAN + mark + CLEAN)
    assert read("a.csv", CLEAN + "label,a sticker\n") == [*ROWS, ("a sticker", "label")]
