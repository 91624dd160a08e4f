"""Tables with no options, against pandas and an impute, scale and one-hot scikit-learn pipeline."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.data import SHARED
from benchmarks.harness import Run, timed
from loglinear import MaxEnt

# The peer's whole command. It names the label, and imports nothing that it does not use.
PEER = """
import pickle, sys
import pandas as pd
from sklearn.compose import make_column_selector as columns, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X = pd.read_csv(sys.argv[1])
y = X.pop("label")
numbers = make_pipeline(SimpleImputer(), StandardScaler()), columns(dtype_include="number")
categories = OneHotEncoder(handle_unknown="ignore"), columns(dtype_exclude="number")
prepare = make_column_transformer(numbers, categories)
model = make_pipeline(prepare, LogisticRegression(max_iter=999))
pickle.dump(model.fit(X, y), open(sys.argv[2], "wb"))
"""


def pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=999))


def real_tables():
    """Each table's name, its frame and the column of labels."""
    from statsmodels import datasets as statistics

    penguins = pd.read_csv(SHARED / "data/tables/penguins.csv.gz")
    yield "penguins, species", penguins, "species"
    yield "penguins, sex", penguins, "sex"
    measured = penguins.select_dtypes("number")
    blanked = measured.mask(np.random.default_rng(0).random(measured.shape) < 0.1)
    yield "penguins, sex, a tenth blanked", penguins.assign(**blanked), "sex"
    yield "mpg, origin", pd.read_csv(SHARED / "data/tables/mpg.csv.gz"), "origin"
    travel = pd.read_csv(SHARED / "data/travel-mode/modechoice.csv.gz", sep=";")
    yield "travel mode", travel[travel.choice == 1].drop(columns=["individual", "choice"]), "mode"
    names = ["verb", "noun", "preposition", "object", "attachment"]
    phrases = pd.read_csv(SHARED / "data/ppattach/devset.gz", sep=" ", names=["sentence", *names])
    yield "ppattach", phrases[names], "attachment"
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
    yield "anes96, vote", statistics.anes96.load_pandas().data, "vote"
    fair = statistics.fair.load_pandas().data
    yield "fair", fair.assign(affairs=fair.affairs > 0), "affairs"


def accuracy():
    """Real tables: the mean of ten folds, and the time of all their fits"""
    for name, table, label in real_tables():
        X = table.dropna(subset=label)
        y = X.pop(label)
        folds = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(X, y))
        yield name, *(cross_validated(make, X, y, folds) for make in (MaxEnt, pipeline))


def cross_validated(make, X, y, folds):
    make().fit(X[::3], y[::3])  # loads the code
    seconds, models = timed(lambda: [make().fit(X.iloc[a], y.iloc[a]) for a, _ in folds], 1)
    scores = [m.score(X.iloc[b], y.iloc[b]) for m, (_, b) in zip(models, folds, strict=True)]
    return Run(seconds, accuracy=np.mean(scores))


def generated(rows, numbers=10, categories=(3, 5, 10, 20, 50), classes=2):
    """Numbers of many scales, a twentieth of some missing, and categories."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, numbers))
    scores = values @ random.normal(size=(numbers, classes)) / 2
    values = (values + random.uniform(-3, 3, numbers)) * 10 ** (np.arange(numbers) % 4)
    values[:, :3][random.random((rows, 3)) < 0.05] = np.nan
    table = pd.DataFrame(values.round(3)).add_prefix("x")
    for j, size in enumerate(categories):
        codes = random.integers(size, size=rows)
        table[f"c{j}"] = pd.Series([f"kind {n}" for n in range(size)])[codes].to_numpy()
        scores += random.normal(size=(size, classes))[codes] / 2
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return table, pd.Series([f"class {n}" for n in range(classes)])[labels].to_numpy()


def frames():
    """A frame of 100,000 rows to a model, and to predictions"""
    for name, shape in {
        "10 numbers, 5 categories": {},
        "the same, 5 classes": {"classes": 5},
        "50 numbers": {"numbers": 50, "categories": ()},
    }.items():
        X, y = generated(100_000, **shape)
        fits, predictions = [], []
        for make in (MaxEnt, pipeline):
            seconds, model = timed(lambda: make().fit(X, y))  # noqa: B023
            fits.append(Run(seconds, accuracy=model.score(X, y)))
            predictions.append(Run(timed(lambda: model.predict(X))[0]))  # noqa: B023
        yield f"fit, {name}", *fits
        yield f"predict, {name}", *predictions


def files():
    """A CSV file of a million rows to a model, whole command"""
    X, y = generated(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "table.csv"), Path(folder, "model")
        X.assign(label=y).to_csv(data, index=False)
        ours = ["-m", "loglinear", "train", data, "-q", "-o", model]
        commands = ours, ["-c", PEER, data, model.with_suffix(".pickle")]
        turns = [[timed(partial(run, command), 1)[0] for command in commands] for _ in range(5)]
        yield "10 numbers, 5 categories", *map(Run, np.min(turns, axis=0))


def run(arguments):
    subprocess.run([sys.executable, *arguments], check=True)
