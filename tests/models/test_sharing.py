import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loglinear import CRF, MaxEnt, load

SENTENCES = [[f"w{(n * t) % 97}" for t in range(20)] for n in range(3000)]
TAGS = [[word[-1] for word in sentence] for sentence in SENTENCES]
TEXTS = [" ".join(sentence) for sentence in SENTENCES]


def test_freshly_loaded_models_serve_many_threads(tmp_path):
    CRF(tol=0.1).fit(SENTENCES[:100], TAGS[:100]).save(tmp_path / "tagger")
    MaxEnt().fit(TEXTS[:100], [tags[1] for tags in TAGS[:100]]).save(tmp_path / "classifier")
    for name, method, X in [
        ("tagger", "predict_marginals", SENTENCES),
        ("classifier", "predict_proba", TEXTS),
    ]:
        shared, alone = (getattr(load(tmp_path / name), method) for _ in "12")
        batches = [X[n : n + 1 + n**2] for n in range(32)]
        with ThreadPoolExecutor(8) as pool:
            for batch, found in zip(batches, pool.map(shared, batches), strict=True):
                np.testing.assert_array_equal(found, alone(batch))


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_whose_threads_have_run_survives_fork():
    model = CRF(tol=0.1, n_jobs=2).fit(SENTENCES[:100], TAGS[:100])
    expected = model.predict(SENTENCES)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(model.predict(SENTENCES) != expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
