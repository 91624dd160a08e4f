"""What weights on features of the label cost, against the same fit without them."""

from benchmarks import data
from benchmarks.harness import Run, isolated, peak_megabytes, timed
from loglinear import CRF, MaxEnt
from loglinear.features import Words, label_template, token_templates


@label_template("benchmark topic")
def topic(newsgroup):
    yield newsgroup.split(".")[0]


def _newsgroups(shared, solver):
    model = MaxEnt([Words(), Words() * topic] if shared else [Words()], solver=solver)
    return _run(model, *(data.texts("20newsgroups", part) for part in ("train", "test")))


def _slovak(shared):
    model = CRF(token_templates(parts="|" if shared else None))
    return _run(model, data.morphology("dev"), data.morphology("test"))


def _run(model, train, test):
    X, y = train
    model.fit(X[:: len(X) // 10], y[:: len(X) // 10])  # loads the kernels
    seconds, _ = timed(lambda: model.fit(X, y), repeats=3)
    megabytes = peak_megabytes()
    return Run(seconds, None, model.score(*test), megabytes)


def label_templates():
    """Templates of the label: fits with them (ours), and the same fits without (peer)"""
    for solver in ("auto", "lbfgs"):
        runs = (isolated(_newsgroups, shared, solver) for shared in (True, False))
        yield f"20newsgroups, `Words() * topic`, {solver}", *runs
    yield "ud-slovak-snk, `LabelParts`", isolated(_slovak, True), isolated(_slovak, False)
