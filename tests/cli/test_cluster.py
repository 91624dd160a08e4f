from pathlib import Path

import pytest

from loglinear import load
from loglinear.cli import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address


def assert_as_on_one_machine(cli, arguments, cluster):
    cli(f"train {arguments} -o one")
    cli(f"train {arguments} -o two {cluster}")
    one, two = load("one"), load("two")
    assert set(two.weights_) == set(one.weights_)
    assert two.result_.objective == pytest.approx(one.result_.objective, rel=1e-4)


def test_two_workers_train_a_tagger(cli):
    Path("more.conll").write_text("birds N B-NP\nsing V B-VP\n")
    assert_as_on_one_machine(cli, "*.conll", "--workers 2")


def test_a_running_cluster_gets_relative_paths_and_the_users_templates(cli, scheduler):
    Path("sizes.py").write_text(
        "from loglinear.features import input_template\n"
        "@input_template('size')\ndef size(text):\n    yield str(len(text) // 10)\n"
    )
    arguments = "t*.csv --import sizes --features default,size"
    assert_as_on_one_machine(cli, arguments, f"--scheduler {scheduler}")


def test_a_cluster_agrees_on_the_width_of_matrices(cli, scheduler):
    Path("1.svm").write_text("1 0:1\n2 1:1\n")
    Path("2.svm").write_text("3 7:1\n")
    assert_as_on_one_machine(cli, "*.svm", f"--scheduler {scheduler}")


def test_a_bad_row_on_a_worker_is_named(cli, scheduler):
    Path("u.csv").write_text("text,label\nfine,positive\nno label\n")
    (line,) = cli(f"train train.csv u.csv -o m -q --scheduler {scheduler}", status=1).splitlines()
    assert "u.csv, line 3" in line


def test_a_table_on_workers_gives_the_local_model_and_counts_rows_without_labels(
    cli, scheduler, capsys
):
    Path("1.csv").write_text("n,label\n1,a\n,b\n7,b\n")
    Path("2.csv").write_text("n,label\n300,a\n5,\n40,b\n")
    cli("train 1.csv 2.csv -o local")
    assert main(f"train 1.csv 2.csv -o m -q --scheduler {scheduler}".split()) == 0
    assert "2.csv, line 3: 1 row(s)" in capsys.readouterr().err
    assert dict(load("m").weights_) == pytest.approx(dict(load("local").weights_), abs=1e-5)
