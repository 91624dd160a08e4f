import gzip
import io
import pickle
import subprocess
import sys

import pytest

from loglinear.io import DataError, Schema, Source, batches, examples, infer_schema

CSV = "label,text\na,café one\nb,two\n"
ROWS = [("café one", "a"), ("two", "b")]


def pipe(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


def test_extension_gives_the_format_in_any_case_and_under_gzip(read):
    assert read("a.CSV.GZ", gzip.compress(CSV.encode())) == ROWS


def test_given_format_beats_the_extension_which_beats_the_fallback(write):
    assert write("a.csv", "", format="tsv").format == "tsv"
    assert write("a.csv", "", fallback="conll").format == "csv"
    assert write("a.txt", "", fallback="conll").format == "conll"


def test_what_cannot_be_opened_is_named(write, read, tmp_path):
    with pytest.raises(DataError, match="--format"):
        write("a.txt", CSV)
    with pytest.raises(DataError, match="--encoding"):
        write("a.csv", CSV, encoding="rot13")
    with pytest.raises(DataError, match="no such file"):
        Source(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="cannot be read"):
        read("a.csv.gz", gzip.compress(CSV.encode())[:-12])


@pytest.mark.parametrize(
    ("encoding", "line"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", "[12]")]
)
def test_other_encodings_need_the_option(read, write, any_block_size, encoding, line):
    with pytest.raises(DataError, match=rf"a.csv, line {line}: .*--encoding"):
        read("a.csv", CSV.encode(encoding))
    source = write("a.csv", CSV.encode(encoding), encoding=encoding)
    assert list(examples([source], infer_schema(source))) == ROWS


def test_a_line_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("loglinear.io.source.BLOCK", 16)
    monkeypatch.setattr("loglinear.io.source.MAX_LINE", 100)
    assert len(read("a.csv", CSV + "a," + "x" * 98 + "\n")) == 3
    with pytest.raises(DataError, match=r"line 4: .*limit of 100"):
        read("a.csv", CSV + "a," + "x" * 99 + "\n")


def test_standard_input_survives_inference_and_is_read_once(monkeypatch, any_block_size):
    pipe(monkeypatch, CSV + "b,two\n" * 3000)
    source = Source("-", "csv")
    schema = infer_schema(source)
    assert list(examples([source], schema)) == ROWS + ROWS[1:] * 3000
    with pytest.raises(DataError, match="only once"):
        list(examples([source], schema))


def test_the_first_batch_comes_before_the_rest_is_read(monkeypatch):
    pipe(monkeypatch, CSV + "b,two\n" * 500_000)
    next(batches(Source("-", "csv"), Schema("text")))
    assert sys.stdin.buffer.tell() < 500_000


def test_a_worker_gets_sources_schemas_and_errors_by_pickle(write):
    source = write("a.csv", CSV)
    source, schema = pickle.loads(pickle.dumps((source, infer_schema(source))))
    assert list(examples([source, source], schema)) == ROWS * 2
    assert str(pickle.loads(pickle.dumps(DataError("f", 3, "bad\x1b")))) == "f, line 3: bad\\x1b"


@pytest.mark.parametrize("extension", ["csv", "jsonl", "svm", "conll", "conllu", "crfsuite", "ft"])
def test_an_empty_training_file_is_refused(read, extension):
    with pytest.raises(DataError, match="empty"):
        read(f"a.{extension}", "\n")


def test_the_readers_import_no_heavy_library():
    heavy = "{'numba', 'scipy', 'pandas', 'sklearn'}"
    code = f"import sys, loglinear.io, loglinear.metrics; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
