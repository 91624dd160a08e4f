"""Maximum entropy in slow motion: fourteen reviews, two keywords, four weights.

    python examples/fourteen_reviews.py

Training starts from the uniform model, whose entropy is the highest of all, and moves until each
feature's expected count equals its observed count. The reviews are invented (model-written).
"""

import math

from loglinear import MaxEnt

CONTEXTS = [[], ["good"], ["bad"], ["good", "bad"]]
REVIEWS = {"positive": [3, 3, 0, 2], "negative": [2, 1, 2, 1]}  # how many hold each context
FEATURES = [(word, label) for label in REVIEWS for word in ("good", "bad")]

X, y = [], []
for label, numbers in REVIEWS.items():
    for context, number in zip(CONTEXTS, numbers, strict=True):
        X += [context] * number
        y += [label] * number


def row(title, cells, style="z17.6f"):
    print(f"  {title:<12}" + "".join(f"{cell:>{style}}" for cell in cells))


def show(title, model):
    observed, expected = model.observed_counts(X, y), model.expected_counts(X)
    print(f"\n{title}")
    row("", [f"{label} & {word}" for word, label in FEATURES], "17")
    row("weight", [model.weights_[key] for key in FEATURES])
    row("observed", [observed[key] for key in FEATURES])
    row("expected", [expected[key] for key in FEATURES])
    row("gradient", [expected[key] - observed[key] for key in FEATURES])
    loss = -model.log_probability(X, y).mean()
    print(f"  entropy {model.entropy(X):.6f}, log loss {loss:.6f} (nats a review)")


def main():
    # An L1 prior this strong holds every weight at zero.
    show("Step 0: every weight is zero", MaxEnt(l1=len(X), l2=0, bias=False).fit(X, y))
    print(f"  The entropy is ln 2 = {math.log(2):.6f}.")

    def each_step(step):
        show(f"Step {step.iteration}", step.model())

    model = MaxEnt(l2=0, bias=False, callback=each_step).fit(X, y)
    print("\nThe counts now match, and so the entropy equals the log loss.")
    row("", [" and ".join(context) or "no keyword" for context in CONTEXTS], "17")
    row("p(positive)", model.predict_proba(CONTEXTS)[:, list(model.classes_).index("positive")])

    smoothed = MaxEnt(l2=1, bias=False).fit(X, y)
    show("With a Gaussian prior, l2 = 1", smoothed)
    print("  The gradient of the loss stops at −l2 · weight, where the prior's pull balances it.")


if __name__ == "__main__":
    main()
