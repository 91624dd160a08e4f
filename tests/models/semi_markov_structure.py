"""A linked `PerExampleStructure` as a user writes one: a semi-Markov CRF.

x is a list of tokens, and y a list of (length, label) that covers it.
"""

import itertools

import numpy as np

from loglinear import PerExampleStructure, check_structure
from loglinear.features import input_template


class SemiMarkov(PerExampleStructure, name="SemiMarkov"):
    """Site `start · longest + length − 1` is a segment. Sites past the end are never labelled."""

    linked = True

    def __init__(self, longest=3):
        self.longest = longest

    def sites(self, x):
        lengths = range(1, self.longest + 1)
        return [tuple(x[start : start + n]) for start in range(len(x)) for n in lengths]

    def labelling(self, x, y):
        if sum(n for n, _ in y) != len(x) or not all(1 <= n <= self.longest for n, _ in y):
            raise ValueError(f"{y} must cover {x} with segments of 1 to {self.longest} tokens")
        labels, start = [None] * (len(x) * self.longest), 0
        for length, label in y:
            labels[start * self.longest + length - 1] = label
            start += length
        return labels

    def output(self, x, labelling):
        return [(s % self.longest + 1, y) for s, y in enumerate(labelling) if y is not None]

    def labellings(self, sites, labels):
        if not sites:
            yield []
        for length in range(1, min(self.longest, sites // self.longest) + 1):
            size = length * self.longest
            for label, rest in itertools.product(
                range(labels), self.labellings(sites - size, labels)
            ):
                yield [label if s == length - 1 else -1 for s in range(size)] + rest

    def _segments(self, nodes, edges):
        """Each (site, start, end, scores[previous label, label]), by rising start."""
        for site, (start, extra) in enumerate(np.ndindex(len(nodes) // self.longest, self.longest)):
            if (end := start + extra + 1) <= len(nodes) // self.longest:
                yield site, start, end, nodes[site] + edges[site] * (start > 0)

    def _forward(self, nodes, edges, plus):
        """α[end, k] = ⊕ (α[start, j] + score), over the segments that end there with label k."""
        alpha = np.full((len(nodes) // self.longest + 1, nodes.shape[1]), -np.inf)
        alpha[0, 0] = 0  # the first segment has no edge, so any one label can stand before it
        for _, start, end, scores in self._segments(nodes, edges):
            alpha[end] = plus(alpha[end], plus.reduce(alpha[start, :, None] + scores))
        return alpha

    def infer(self, nodes, edges):
        alpha = self._forward(nodes, edges, np.logaddexp)
        beta, log_z = np.full_like(alpha, -np.inf), np.logaddexp.reduce(alpha[-1])
        beta[-1], pairs = 0, np.zeros(edges.shape)
        for site, start, end, scores in reversed(list(self._segments(nodes, edges))):
            ahead = scores + beta[end]
            beta[start] = np.logaddexp(beta[start], np.logaddexp.reduce(ahead, axis=1))
            pairs[site] = np.exp(alpha[start, :, None] + ahead - log_z)
        labels = pairs.sum(axis=1)
        pairs[: self.longest] = 0
        return log_z, labels, pairs

    def decode(self, nodes, edges):
        delta, segments = (
            self._forward(nodes, edges, np.maximum),
            list(self._segments(nodes, edges)),
        )
        labelling, at, label = [-1] * len(nodes), len(delta) - 1, delta[-1].argmax()
        for site, start, end, scores in reversed(segments):
            ways = delta[start] + scores[:, label]
            if end == at and ways.max() == delta[end, label]:
                labelling[site], at, label = label, start, ways.argmax()
        return labelling


@input_template("segment")
def segment(words):
    """Features of a whole segment, such as its length, which a chain cannot have."""
    yield from (f"first={words[0]}", f"last={words[-1]}", f"length={len(words)}")
    yield "shape=" + "".join("d" if word[0].isdigit() else "x" for word in words)


if __name__ == "__main__":
    check_structure(SemiMarkov())
