"""A header that is wrong under a right checksum is refused by `load`, in one line."""

import io
from functools import cache, reduce
from operator import getitem

import pytest

from loglinear import MaxEnt, MultiLabel, SpanTagger, load
from loglinear.features import Tabular
from loglinear.storage import container
from loglinear.structures.arcs import ArcFunction

FITS = {
    "table": lambda: MaxEnt([Tabular(numbers=["n"])]).fit([{"n": 1.5}, {"n": 4}], ["a", "b"]),
    "tags": lambda: MultiLabel().fit(["sun", "rain", "sun rain"], [["s"], ["r"], ["s", "r"]]),
    "spans": lambda: SpanTagger().fit(["Oslossa on", "ei ole"], [[(0, 4, "LOC")], []]),
}
COLUMNS = ("templates", 0, "params", "columns")
SPLITS = ("structure", "params", "splits", "tuple")


@cache
def saved(kind):
    FITS[kind]().save(file := io.BytesIO())
    return file.getvalue()


def edited(kind, path, change):
    header, arrays = container.read(io.BytesIO(saved(kind)))
    holder = reduce(getitem, path[:-1], header)
    holder[path[-1]] = change(holder[path[-1]])
    container.write(file := io.BytesIO(), header, arrays)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("table", ("kind",), 1.5),
        ("table", ("kind",), "two\nlines"),
        ("table", ("structure", "name"), 2),
        ("table", ("structure", "module"), "two\nlines"),
        ("table", COLUMNS, None),
        ("table", (*COLUMNS, "list", 0, "tuple", 0), {"list": []}),
        ("table", ("templates", 0, "params"), {"two\nlines": 1}),
        ("tags", ("thresholds",), [float("nan"), 0.5]),
        ("tags", ("thresholds",), [0.5, 2]),
        ("spans", (*SPLITS, 0), 7),
        ("spans", (*SPLITS, 2), True),
    ],
)
def test_a_wrong_field_is_refused(kind, path, value):
    load(edited(kind, path, lambda old: old))
    with pytest.raises(container.ModelFileError, match="not a valid model") as refusal:
        load(edited(kind, path, lambda _: value))
    assert str(refusal.value).isprintable()


def test_a_stored_source_of_arcs_must_be_a_function():
    with pytest.raises(TypeError, match="arcs come from a function"):
        ArcFunction(1.5)


def test_a_column_named_null_is_missed_like_any_other():
    model = load(edited("table", (*COLUMNS, "list", 0, "tuple", 0), lambda _: None))
    with pytest.raises(ValueError, match="there is no column"):
        model.predict([{"n": 2}])
