"""A model file names a function for arcs, and can make no other function run."""

import subprocess
import sys

import pytest

from loglinear import Segmenter, load
from loglinear.storage import container
from loglinear.structures import arc_function

X, Y = ["abc"], [[(0, 1, "A"), (1, 3, "B")]]
SOURCES = {
    "generator": "def arcs(x):\n    yield from [(0, 1), (1, 3), (0, 3)]\n",
    "list": "def arcs(x):\n    return [(0, 1), (1, 3), (0, 3)]\n",
    "registered": "from loglinear.structures import arc_function\n"
    "arcs = arc_function('mine')(lambda x: [(0, 1), (1, 3), (0, 3)])\n",
}
calls = []


@pytest.mark.parametrize("kind", SOURCES)
def test_another_process_finds_the_function_once_it_is_imported(kind, tmp_path):
    (tmp_path / "my_arcs.py").write_text(SOURCES[kind])
    fit = f"import my_arcs; Segmenter(arcs=my_arcs.arcs).fit({X}, {Y}).save('m')"
    predict = (
        "try: load('m')\nexcept ValueError as error: print(error)\n"
        f"import my_arcs; print(load('m').predict({X}))"
    )
    for script in (fit, predict):
        command = [sys.executable, "-c", f"from loglinear import Segmenter, load\n{script}"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    refusal, answer = done.stdout.splitlines()
    assert "first import" in refusal and answer == str(Y)


def test_a_function_that_could_not_be_found_again_is_refused_before_the_fit():
    with pytest.raises(TypeError, match="@arc_function"):
        Segmenter(arcs=lambda x: [(0, len(x))]).check_savable()


def test_a_name_is_not_taken_twice():
    arc_function("taken")(halves)
    with pytest.raises(ValueError, match="is taken"):
        arc_function("taken")(lambda x: [])


def halves(x):
    yield from [(0, 1), (1, 3)]


def bystander(x):
    calls.append(x)


@pytest.mark.parametrize("name", [f"{__name__}.bystander", "os.walk", "builtins.print", "this.s"])
def test_a_file_cannot_name_a_function_that_is_not_for_arcs(name, tmp_path):
    Segmenter(arcs=halves).fit(X, Y).save(path := tmp_path / "m")
    header, arrays = container.read(path)
    header["structure"]["params"]["arcs"]["registered"]["params"]["function"] = name
    container.write(path, header, arrays)
    with pytest.raises(ValueError, match="first import"):
        load(path)
    assert not calls and "this" not in sys.modules
