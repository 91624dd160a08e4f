import shutil
from pathlib import Path

import pytest

from loglinear.cli import main

SAMPLES = Path(__file__).resolve().parents[2] / "examples" / "data"
TAGGED = "the D B-NP\ncat N I-NP\nsat V O\n\na D B-NP\ndog N I-NP\nran V O\nhome N B-NP\n\n"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder of small files. Gives its output, or its error if it must fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for part in ("train", "test"):
        shutil.copy(SAMPLES / f"reviews-{part}.csv", f"{part}.csv")
    Path("tags.conll").write_text(TAGGED * 3)

    def run(command, *more, status=0):
        try:
            found = main([*command.split(), *map(str, more)])
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run
