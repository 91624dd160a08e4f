import runpy
from pathlib import Path


def test_the_example_finds_a_product_an_order_and_a_date_that_it_never_saw(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/entities.py"), run_name="__main__")
    found = [line.rpartition(" ")[0] for line in capsys.readouterr().out.splitlines()]
    assert found == ["4-13 PRODUCT 'bike pump'", "23-30 ORDER 'Z-40721'", "42-51 DATE '3 October'"]
