# Each target builds the virtual environment that it needs.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test bench

demo: .venv/base
	$(BIN)/loglinear train examples/data/reviews-train.csv --test examples/data/reviews-test.csv -o reviews.model

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: .venv/bench
	$(BIN)/python -m benchmarks

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/bench: .venv/base
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
