"""A warm start is refused if it would forget labels that mattered."""

import io
import pickle
from pathlib import Path

import pytest

from loglinear import CRF, MaxEnt, compat, load
from loglinear.cli import main


def examples(**counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [f"word_{label}" for label in labels], labels


def sequences(**counts):
    return [[some] for some in examples(**counts)]


def reloaded(model):
    model.save(file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "passage", [lambda m: m, reloaded, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_data_without_a_common_label_is_refused_and_the_model_kept(passage):
    model = passage(MaxEnt(warm_start=True).fit(*examples(a=30, b=30, c=40)))
    with pytest.raises(
        ValueError, match=r"no example of 'c' \(40.0% of the old data\).*add the old"
    ):
        model.fit(*examples(a=5, b=5, d=5))
    with pytest.raises(ValueError, match="no example of 'c'"):
        model.fit(*examples(a=1, b=1, c=1), sample_weight=[1, 1, 0])
    assert model.predict(["word_c"]) == ["c"]


@pytest.mark.parametrize(
    ("counts", "gone", "refused"),
    [
        ({"O": 900, "PER": 60, "LOC": 39, "odd": 1}, ["odd"], False),
        ({"O": 900, "PER": 80, "LOC": 20}, ["LOC"], True),
        ({"O": 999, "odd": 1}, ["odd"], False),
        ({"a": 10, "b": 10, "odd": 1}, ["odd"], False),
        ({f"t{n}": 5 for n in range(40)}, ["t7"], True),
        (
            {"a": 300, "b": 300} | {f"t{n}": 1 for n in range(50)},
            [f"t{n}" for n in range(50)],
            True,
        ),
    ],
)
def test_what_counts_as_a_real_share(counts, gone, refused):
    model = CRF(warm_start=True).fit(*sequences(**counts))
    new = sequences(**{label: 2 for label in counts if label not in gone})
    if refused:
        with pytest.raises(ValueError, match=f"no example of '{gone[0]}'"):
            model.fit(*new)
    else:
        assert set(model.fit(*new).classes_) == set(counts)


def test_shares_are_by_weight_and_a_classifier_needs_two_classes():
    model = MaxEnt(warm_start=True).fit(*examples(a=1, b=1, c=1), sample_weight=[1, 1, 1e-3])
    model.fit(*examples(a=1, b=1), sample_weight=[1, 1e-3])
    with pytest.raises(ValueError, match="no example of 'b'"):
        model.fit(*examples(a=1))


def test_a_label_that_is_only_in_sets_is_not_missing():
    model = CRF(warm_start=True).fit(*sequences(a=5, b=5, c=5))
    assert model.fit([["x", "y"]], [["a", {"b", "c"}]]).result_.converged


def test_a_model_that_records_no_shares_counts_its_labels(tmp_path):
    model = load(Path(__file__).parent / "format1/text.model").set_params(warm_start=True)
    with pytest.raises(ValueError, match=r"of the model's \d labels"):
        model.fit(["a", "b"], [model.classes_[0], "new"])

    labels = list("abcdefgh")
    compat.CRF(model_filename=tmp_path / "m").fit([[[y] for y in labels]], [labels])
    model = load(tmp_path / "m").set_params(warm_start=True)
    with pytest.warns(UserWarning, match="no example of 'a'"):
        model.fit([[[y] for y in labels[1:]]], [labels[1:]])


def test_the_command_line_gives_the_remedy_and_keeps_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, counts in (("old", {"a": 9, "b": 9, "c": 9}), ("new", {"a": 9, "b": 9})):
        rows = zip(*examples(**counts), strict=True)
        Path(f"{name}.csv").write_text("text,label\n" + "".join(f"{x},{y}\n" for x, y in rows))
    assert not main(["train", "old.csv", "-o", "old.model", "-q"])
    assert main(["train", "new.csv", "-o", "new.model", "-q", "--warm-start", "old.model"])
    assert "without --warm-start" in capsys.readouterr().err and not Path("new.model").exists()
    assert not main(["train", "old.csv", "new.csv", "-o", "new.model", "--warm-start", "old.model"])
