"""Iterative scaling, choosing the prior, conditional logit, and a script for sklearn-crfsuite."""

import functools
import importlib

import numpy as np

from benchmarks import classifiers, data, sequences
from benchmarks.harness import CLOSE, Run, cheapest, isolated, peak_megabytes, remembered, timed


def _iis(ours):
    rows = [line.split() for line in data.lines("ppattach/training.gz")]
    X, y = [dict(zip("vnpm", row[1:5], strict=True)) for row in rows], [row[5] for row in rows]
    if ours:
        from loglinear import MaxEnt

        options = {"solver": "iis", "l2": 0, "pairs": "seen", "bias": False, "tol": 0}
        train, more = (lambda n: MaxEnt(max_iter=n, **options).fit(X, y)), 100
    else:
        from nltk.classify import MaxentClassifier

        pairs = list(zip(X, y, strict=True))
        train, more = (lambda n: MaxentClassifier.train(pairs, "iis", 0, max_iter=n)), 4
    short, long = (timed(functools.partial(train, n), 3)[0] for n in (2, 2 + more))
    return Run((long - short) / more, megabytes=peak_megabytes())


def iis():
    """One iteration of improved iterative scaling against NLTK's"""
    yield "ppattach", isolated(_iis, True), isolated(_iis, False)


def _auto(problem, peer=None, repeats=5):
    from sklearn.linear_model import LogisticRegressionCV

    X, y, more, truth = problem
    model = classifiers.our_model("auto", 0.0, True).fit(X, y)
    found, given = model.l2_search_, X
    if peer:
        (solver, dtype), steps = peer
        split = [(np.flatnonzero(~found.held_out), np.flatnonzero(found.held_out))]
        options = {
            "scoring": "neg_log_loss",
            "max_iter": 10_000,
            "random_state": 0,
            "l1_ratios": [0],
        }
        strengths, given = [1 / l2 for l2 in found.strengths], X.astype(dtype)
        model = LogisticRegressionCV(
            Cs=strengths, cv=split, solver=solver, tol=10 ** (-steps / 2), **options
        )
    seconds = timed(lambda: model.fit(given, y), repeats)[0]
    accuracy = np.mean(model.predict(more) == truth)
    return Run(seconds, classifiers.objective(model, X, y, found.best), accuracy)


def auto():
    """l2="auto" against `LogisticRegressionCV` on the same grid and split"""
    name = "banking77, 1-2-grams"
    problem = classifiers.text_problem(name)
    ours = isolated(_auto, problem)
    goal = ours.objective * (1 + CLOSE)

    def search():
        found = []
        for setting, loosest in ((["newton-cg", "float32"], 10), (["sag", "float32"], 4)):
            for steps in range(loosest, 20):  # half-decades of `tol`
                run = _auto(problem, (setting, steps), 1)
                if not (short := run.objective > goal) or run.seconds > 25:
                    break
            found.append((short, run.seconds, setting, steps))
        return min(found)[2:]

    setting, steps = remembered(f"auto, {name}", search)
    peer = isolated(_auto, problem, (setting, steps))
    peer.setting = f"`{setting[0]}`, {setting[1]}, tol {10 ** (-steps / 2):.0e}"
    peer.short = peer.objective > goal
    yield name, ours, peer


def _choice(peer=None, repeats=5):
    random = np.random.default_rng(0)
    options = random.normal(size=(100_000, 10, 8)) * [1, 1, 1, 1, 0.2, 0.2, 5, 5]
    utility = options @ (random.normal(size=8) / options.std(axis=(0, 1)) / 2)
    chosen = (utility + random.gumbel(size=utility.shape)).argmax(axis=1)
    people = np.arange(len(options))
    if peer is None:
        from loglinear import MaxEnt

        model, y = MaxEnt(l2=0), options[people, chosen]
        seconds = timed(lambda: model.fit(people, y, candidates=options), 6)[0]
        w = np.array(list(model.weights_.values()))
    else:
        from xlogit import MultinomialLogit

        model, y = MultinomialLogit(), (np.arange(10) == chosen[:, None]).ravel()
        long = options.reshape(-1, 8), y, list("abcdefgh"), np.tile(np.arange(10), len(people))
        quick = {"maxiter": peer, "skip_std_errs": True, "verbose": 0}
        seconds = timed(lambda: model.fit(*long, ids=people.repeat(10), **quick), repeats)[0]
        w = model.coeff_
    peak, scores = peak_megabytes(), options @ w
    value = (np.logaddexp.reduce(scores, axis=1) - scores[people, chosen]).sum()
    return Run(seconds, value, np.mean(scores.argmax(axis=1) == chosen), peak)


def choice():
    """Conditional logit against xlogit"""
    ours = isolated(_choice)

    def attempt(_, iterations):
        run = _choice(iterations, 1)
        return run.seconds, run.objective <= ours.objective * (1 + CLOSE)

    iterations = remembered("choice", lambda: cheapest(["BFGS"], attempt, 60))[1]
    peer = isolated(_choice, iterations)
    peer.setting = f"{iterations} iterations, no standard errors"
    yield "100,000 choices among 10, 8 features", ours, peer


def _script(module):
    (X, y), (more, truth) = (data.sequences("conll2002-es", part) for part in ("train", "test"))
    X, more = (sequences.as_dicts("conll2002-es", some) for some in (X, more))
    options = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True}
    model = importlib.import_module(module).CRF(algorithm="lbfgs", **options)
    seconds, peak = timed(lambda: model.fit(X, y), 3, 10)[0], peak_megabytes()
    weights = model.state_features_ | {("", *k): w for k, w in model.transition_features_.items()}
    value = sequences.objective("conll2002-es", weights, sequences.ELASTIC_NET)
    return Run(seconds, value, model.score(more, truth), peak, "c1 = c2 = 0.1, 100 iterations")


def compat():
    """`fit` in a sklearn-crfsuite script with only its import changed"""
    yield (
        "conll2002-es",
        isolated(_script, "loglinear.compat"),
        isolated(_script, "sklearn_crfsuite"),
    )
