PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt
# uv compiles nothing, so what Python compiles on first import has to be kept.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadgroup

.PHONY: demo test test-full test-installs lint browser benchmark benchmark-setup

demo: .venv/base
	$(BIN)/featsieve demo

test: lint browser
	$(PYTEST)

test-full: lint browser
	$(PYTEST) --full

test-installs: browser
	OMP_NUM_THREADS=1 $(BIN)/python tests/installs.py

lint: .venv/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The reports are tested in the Chromium on PATH or in $CHROMIUM, or else in Playwright's own.
browser: .venv/test
	@test -n "$$CHROMIUM" || command -v chromium || command -v chromium-browser \
		|| $(BIN)/playwright install chromium

benchmark: benchmark-setup
	$(BIN)/python -m benchmarks.selection --quick

# powershap pins a shap that cannot be imported with NumPy 2.
benchmark-setup: .venv/benchmark
	$(INSTALL) --no-deps powershap

.venv/python: .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet uv
	touch $@

.venv/base: .venv/python pyproject.toml constraints.txt
	$(INSTALL) -e .
	touch $@

.venv/test .venv/benchmark: .venv/base
	$(INSTALL) -e ".[$(@F)]"
	touch $@
