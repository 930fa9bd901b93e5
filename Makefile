PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

.PHONY: demo test test-full lint benchmark benchmark-setup

demo: .venv/base
	$(BIN)/featsieve demo

test: lint
	$(PYTEST)

test-full: lint
	$(PYTEST) --full

lint: .venv/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: benchmark-setup
	$(BIN)/python -m benchmarks.selection --quick

benchmark-setup: .venv/benchmark

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/test .venv/benchmark: .venv/base
	$(BIN)/pip install --quiet -c constraints.txt -e ".[$(@F)]"
	touch $@
