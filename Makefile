# Each target builds the virtual environment that it needs.
PYTHON ?= python3
BIN = .venv/bin
# As pip leaves an installed package. Without it, each new process may take 0.3 s longer to start.
BYTECODE = $(BIN)/python -m compileall -q loglinear

.PHONY: demo test bench

demo: .venv/base
	$(BIN)/loglinear train examples/data/reviews-train.csv --test examples/data/reviews-test.csv -o reviews.model

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BYTECODE)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: .venv/bench
	$(BYTECODE)
	$(BIN)/python -m benchmarks

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/bench: .venv/base
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
