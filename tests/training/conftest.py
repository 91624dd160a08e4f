import numpy as np
import pytest
from scipy.sparse import csr_array


@pytest.fixture(scope="session")
def documents():
    """Zipfian word counts in five classes: too large to be finished in full precision."""
    random = np.random.default_rng(0)
    topics = random.gamma(2, size=(5, 1500)) / np.arange(1, 1501)
    y = random.choice(5, 600, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    counts = [random.multinomial(random.integers(5, 120), topics[k] / topics[k].sum()) for k in y]
    return csr_array(np.array(counts, float)), y


@pytest.fixture(scope="session")
def sentences():
    """Sequences from a small hidden Markov model."""
    random = np.random.default_rng(0)
    steps, words = random.dirichlet([0.5] * 5, 5), random.dirichlet([0.1] * 200, 5)
    y = []
    for _ in range(300):
        y.append([int(random.integers(5))])
        for _ in range(random.integers(12)):
            y[-1].append(int(random.choice(5, p=steps[y[-1][-1]])))
    return [[f"w{random.choice(200, p=words[k])}" for k in tags] for tags in y], y
