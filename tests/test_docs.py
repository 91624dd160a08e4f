"""Each page's Python blocks run in order, in an empty folder. `python no-run` is skipped."""

import re
from pathlib import Path

import pytest

from loglinear import Structure, loading  # noqa: F401 - it registers every built-in name
from loglinear.features import registry

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python *\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def own_names(monkeypatch):
    """Lets a page register a name that an example or another page has too."""
    for names in (registry, Structure.registry):
        built_in = {
            name: cls for name, cls in names.items() if cls.__module__.startswith("loglinear.")
        }
        monkeypatch.setattr(names, "_classes", built_in)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, own_names):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so errors give the page's line
        exec(compile(padding + block[1], str(page), "exec"), namespace)
