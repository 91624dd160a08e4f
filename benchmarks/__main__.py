"""Print tables of loglinear against its peers: `python -m benchmarks [NAME ...]`.

The first run searches for each peer's cheapest setting and keeps it in benchmarks/.settings.json;
delete that file to search again. Times are measured afresh, side by side, on every run.
"""

import argparse
import os
import platform
import warnings
from importlib.metadata import version

from benchmarks import (
    classifiers,
    defaults,
    entities,
    label_templates,
    lattices,
    learning,
    many_labels,
    orders,
    sequences,
    serving,
    sweep,
    tables,
    toolbox,
)
from benchmarks.harness import show

TABLES = {
    table.__name__: table
    for table in (
        *(
            classifiers.sparse,
            classifiers.binary,
            classifiers.binary_lasso,
            classifiers.dense,
            classifiers.pipeline,
        ),
        *(sequences.crf, sequences.crf_weak, sequences.crf_dicts),
        serving.serving,
        *(classifiers.lasso, sequences.crf_lasso),
        label_templates.label_templates,
        orders.second_order,
        many_labels.many_labels,
        lattices.lattices,
        *(learning.multilabel, learning.partial_fit),
        entities.entities,
        *(tables.accuracy, tables.frames, tables.files),
        *(defaults.default_text, defaults.default_pipeline, defaults.default_tokens),
        defaults.search,
        *(toolbox.iis, toolbox.auto, toolbox.choice, toolbox.compat),
        *(sweep.variety, sweep.variety_lasso, sweep.solvers, sweep.calls, sweep.others),
    )
}
PACKAGES = "numpy numba scipy scikit-learn cyanure python-crfsuite sklearn-crfsuite nltk xlogit"

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(TABLES)}")
    names = parser.parse_args().names or list(TABLES)
    if unknown := set(names) - set(TABLES):
        parser.error(f"no benchmark is named {unknown.pop()}")
    warnings.simplefilter("ignore")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}", end=", ")
    print(*(f"{name} {version(name)}" for name in PACKAGES.split()), sep=", ")
    for name in names:
        show(TABLES[name].__doc__, TABLES[name]())
