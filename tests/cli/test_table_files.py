"""Table files give the model that their data frame gives."""

import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from loglinear import MaxEnt, load
from loglinear.cli import main
from loglinear.io import Rows, Source, batches, infer_schema

N = 150


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    income, town = random.normal(2000, 900, N).round(1), random.choice(["Ely", "Rye", "Diss"], N)
    high = (income - 2000) / 500 + (town == "Ely") + random.logistic(size=N) > 0
    income[::10] = np.nan
    columns = {
        "PassengerId": np.arange(N) + 1,
        "income": income,
        "rooms": random.integers(1, 6, N),
        "town": town,
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 400, N), "D"),
        "owner": random.random(N) < 0.4,
        "review": [" ".join(random.choice(["good", "bad", "so", "very"], 6)) for _ in range(N)],
    }
    return pd.DataFrame(columns | {"label": np.where(high, "yes", "no")})


@pytest.fixture
def train(cli, capsys):
    """Train on a file, and give the model and what was said."""

    def run(*arguments):
        status = main(["train", *arguments, "-o", "m"])
        said = capsys.readouterr().err
        assert status == 0, said
        return load("m"), said

    return run


def german(table):
    swap = str.maketrans(",.", ".,")
    income = table.income.map(lambda v: f"{v:,.1f}".translate(swap), na_action="ignore")
    return table.assign(income=income).to_csv(index=False, sep=";", date_format="%d.%m.%Y")


def workbook(table, path):
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["B1"] = "Households"


def text(make):
    return lambda table, path: Path(path).write_text(make(table), "utf-8")


def clean(table, **options):
    return table.to_csv(index=False, **options)


FILES = {
    "clean.csv": text(clean),
    "missing.tsv": text(lambda t: clean(t, sep="\t", na_rep="#N/A")),
    "title.csv": text(lambda t: "Households, 2024\n\n" + clean(t)),
    "padded.csv": text(lambda t: "Households,,,,,,,\nMade:,2024-05-01,,,,,,\n,,,,,,,\n" + clean(t)),
    "german.csv": text(lambda t: "Haushalte;;;;;;;\n" + german(t)),
    "american.csv": text(lambda t: clean(t, date_format="%m/%d/%Y").replace("True", "TRUE")),
    "floats.csv": text(lambda t: clean(t.astype({"rooms": float}), quoting=1)),
    "total.csv": text(lambda t: clean(t) + "Total,270000,450,,,,,37\n"),
    "rows.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso"),
    "rows.parquet": pd.DataFrame.to_parquet,
    "book.xlsx": workbook,
    "typed.xlsx": lambda t, path: workbook(pd.read_csv(io.StringIO(german(t)), sep=";"), path),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("bulk", [False, True])
def test_a_file_gives_the_model_of_its_frame(cli, train, table, monkeypatch, name, bulk):
    if bulk:
        monkeypatch.setattr("loglinear.io.tables.delimited.BULK", 1)
    FILES[name](table, name)
    model, said = train(name)
    with pytest.warns(UserWarning, match="PassengerId"):
        expected = MaxEnt().fit(table.drop(columns="label"), table.label)
    chances = expected.predict_proba(table)
    np.testing.assert_allclose(model.predict_proba(table), chances, atol=1e-6)
    line = "text: 'review'; numbers: 'income', 'rooms', 'owner'; dates: 'seen'; categories: 'town'"
    expected.save("python")
    assert f"{line}; ignored: " in said and "'PassengerId'" in said
    assert ("warning" in said) == (name == "total.csv")
    FILES["clean.csv"](table, "later.csv")
    for saved, data in (("m", name), ("m", "later.csv"), ("python", name)):
        if (saved, data) != ("python", "american.csv"):
            lines = cli(f"predict {saved} {data} --proba").splitlines()[:N]
            found = [float(line.split()[1]) for line in lines]
            np.testing.assert_allclose(found, chances.max(axis=1), atol=1e-5)
        assert line in cli(f"inspect {saved}")


def test_readers_yield_what_fit_takes(cli, train, table):
    FILES["german.csv"](table, "a.csv")
    (batch,) = batches(Source("a.csv"), infer_schema(Source("a.csv")))
    assert isinstance(batch.x, Rows) and batch.x.columns["town"] == table.town.tolist()
    expected = train("a.csv")[0].predict_proba(batch.x)
    np.testing.assert_allclose(MaxEnt().fit(batch.x, batch.y).predict_proba(batch.x), expected)


def test_thousands_marks_are_told_from_decimals(cli, train):
    rows = (f"{v:,};{'hi' if v > 1500 else 'lo'}\n" for v in range(500, 3000, 25))
    Path("a.csv").write_text("income;label\n" + "".join(rows).replace(",", "."))
    assert train("a.csv")[0].templates_[0].columns[0].mean == 1737.5
    Path("b.csv").write_text("income;label\n2.901;hi\n")
    Path("c.csv").write_text("income,label\n2.901,lo\n")
    assert cli("predict m b.csv c.csv") == "hi\nlo\n"
    assert cli("predict m b.csv --decimal .") == "lo\n"


def test_a_type_follows_every_row_of_every_file_and_of_a_pipe(cli, train, monkeypatch):
    early = "grade,size,label\n" + "1,,a\n2,,b\n3,,a\n" * 30_000
    Path("1.csv").write_text(early)
    Path("2.csv").write_text("label,size,grade\na,2.5,x\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{early}x,2.5,a\n".encode())))
    for files in (["1.csv", "2.csv"], ["-", "--format", "csv"]):
        assert "numbers: 'size'; categories: 'grade'" in train(*files)[1]


def test_labels_that_are_missing_or_spelt_so(cli, train, table):
    table.loc[:4, "label"], table.loc[5:6, "label"] = "NA", ""
    FILES["clean.csv"](table, "a.csv")
    said = cli("train a.csv -o m", status=1)
    assert "line 2" in said and "--missing NA" in said and "--keep-label NA" in said
    model, said = train("a.csv", "--missing", "NA", "-q")
    assert model.classes_.tolist() == ["no", "yes"] and said.count("7 row(s)") == 1
    model, said = train("a.csv", "--keep-label", "NA")
    assert model.classes_.tolist() == ["NA", "no", "yes"] and "line 7: 2 row(s)" in said
    assert json.loads(cli("evaluate m a.csv --json"))["examples"] == N - 2


def test_a_label_is_one_class_however_it_is_written(cli, train):
    Path("a.csv").write_text("n,label\n1,1\n2,1.0\n7,0\n")
    Path("b.jsonl").write_text('{"n": 8, "label": 0.0}\n{"n": 0, "label": "1\\u200b"}\n')
    assert train("a.csv", "b.jsonl")[0].classes_.tolist() == ["0", "1"]
    assert json.loads(cli("evaluate m b.jsonl --json"))["unseen_labels"] == 0


@pytest.mark.parametrize("whole", [False, True])
def test_a_continuous_column_is_not_the_label(cli, train, whole):
    random = np.random.default_rng(0)
    points = pd.DataFrame(
        random.integers(9999, size=(300, 2)) / (1 if whole else 99), columns=[*"xy"]
    )
    points.assign(activity=random.choice(["walk", "run"], 300)).to_csv("a.csv", index=False)
    assert train("a.csv")[0].classes_.tolist() == ["run", "walk"]
    said = (
        train("a.csv", "--label", "y")[1] if whole else cli("train a.csv -o m --label y", status=1)
    )
    assert "'y' looks like a measurement" in said


@pytest.mark.parametrize(
    ("row", "kept"),
    [("Total,105", False), ("# checked,", False), ("Summe:,9", False), ("Ann,3", True)],
)
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx"])
def test_a_stray_row_never_becomes_a_class_in_silence(train, row, kept, name):
    rows = pd.read_csv(io.StringIO("label,n\n" + "yes,5\nno,2\nno,5\n" * 10 + row))
    write = {"a.csv": text(clean), "a.jsonl": FILES["rows.jsonl"], "a.xlsx": workbook}[name]
    write(rows, name)
    model, said = train(name, "-q")
    line = {"a.csv": 32, "a.jsonl": 31, "a.xlsx": 34}[name]
    assert len(model.classes_) == 2 + kept and f"line {line}: " in said


def test_a_leak_and_unseen_values_are_reported(train, table, capsys):
    FILES["clean.csv"](table.assign(outcome=table.label.str.upper()), "a.csv")
    assert "'outcome' alone gives away the label" in train("a.csv", "-q")[1]
    FILES["clean.csv"](table.assign(outcome="YES", town="Paris"), "b.csv")
    assert main(["predict", "m", "b.csv"]) == 0
    assert "'town' are unseen" in capsys.readouterr().err


def write_json(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_an_absent_key_is_zero_and_null_is_missing(train):
    rows = [{"n": 6, "c": "x"}, {"c": "y"}, {"n": None}, {"n": 3}] * 9 + [{"rare": 2, "n": 3}]
    write_json("a.jsonl", ({**row, "label": i % 2} for i, row in enumerate(rows)))
    model = train("a.jsonl")[0]
    found = [{k[0]: v for k, v in model.phi(row, "0").items()} for row in rows[1:3] + rows[-1:]]
    assert found[0] == {"bias": 1, "c:y": 1}
    assert found[1] == {"bias": 1, "n": 3, "n:missing": 1, "c:missing": 1}
    assert found[2] == {"bias": 1, "n": 3, "rare": 2, "c:missing": 1}


@pytest.mark.parametrize("rare", [0, 200])
def test_a_rows_answer_does_not_depend_on_the_others(cli, train, rare):
    rows = [("US", "news"), ("us", "chat")] * 5 + [(f"w{n}", "ab"[n % 2]) for n in range(rare)] * 2
    write_json("a.jsonl", ({key: 1, "label": y} for key, y in rows))
    train("a.jsonl")
    write_json("one.jsonl", [{"us": 1}])
    write_json("two.jsonl", [{"us": 1}, {"US": 1}])
    one, two = (cli(f"predict m {name}.jsonl --proba").splitlines() for name in ("one", "two"))
    assert one[0] == two[0] and [line.split()[0] for line in two] == ["chat", "news"]


def test_sparse_json_takes_memory_for_its_entries_alone(cli, train):
    keys = np.random.default_rng(0).integers(3000, size=(3000, 10)).tolist()
    write_json("a.jsonl", ({f"w{k}": 1 for k in row} | {"label": row[0] % 2} for row in keys))
    assert len(train("a.jsonl")[0].feature_names_) == len(np.unique(keys))
    tracemalloc.start()
    cli("train a.jsonl --test a.jsonl -o m")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 3


def test_a_candidates_missing_number_takes_the_mean(cli, train):
    Path("a.csv").write_text("who,label,cost\n1,1,2\n1,0,\n2,0,7\n2,1,3\n")
    (batch, _) = batches(Source("a.csv"), infer_schema(Source("a.csv"), group="who"))
    assert batch.x[0][1] == {"cost": 4, "cost:missing": 1}
    assert ("cost:missing",) in train("a.csv", "--group", "who")[0].weights_


def test_a_workbook_says_which_sheet_it_read(cli, train, table):
    with pd.ExcelWriter("a.xlsx") as book:
        table[:30].drop(columns="town").to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="New", index=False)
    assert "the sheet 'New' is read" in train("a.xlsx")[1]
    assert "town" not in train("a.xlsx", "--sheet", "old")[1]
    for name in ("b.xlsx", "b.parquet"):
        Path(name).write_text("label,n\n")
        assert f"{name}: cannot be read" in cli(f"train {name} -o m", status=1)


def test_predict_answers_a_pipe_as_lines_arrive_and_loads_no_table_library(cli, train, table):
    cli("train train.csv -o text")
    FILES["clean.csv"](table, "a.csv")
    train("a.csv")
    code = (
        "import sys; from loglinear.cli import main; main(sys.argv[1:]); "
        "print({'polars', 'pandas', 'pyarrow', 'python_calamine'} & set(sys.modules))"
    )
    for model, lines in (("text", ["text", "so good", "bad"]), ("m", clean(table).split("\n")[:3])):
        command = [sys.executable, "-c", code, "predict", model, "-"]
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
            print(lines[0], file=process.stdin, flush=True)
            for line in lines[1:]:
                print(line, file=process.stdin, flush=True)
                assert process.stdout.readline().strip() in load(model).classes_
            assert process.communicate()[0] == "set()\n"
