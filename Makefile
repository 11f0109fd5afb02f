PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= logical
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal

# The tests start many Python processes, and without cached bytecode each one compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-athena install-trino lint lab bench simulations

demo: .venv/.installed
	$(BIN)/python scripts/demo.py build/demo.html

test: .venv/.installed-dev
	$(PYTEST) $(ARGS)

test-athena: .venv/.installed-dev
	$(BIN)/python -m tests.aws.trino $(PYTEST) -m athena $(ARGS)

install-trino: .venv/.installed-dev
	$(BIN)/python -c 'from tests.aws.trino import install_trino; install_trino()'

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/.installed
	$(BIN)/jupyter lab notebooks

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

simulations: .venv/.installed-dev
	$(BIN)/python -m benchmarks.simulations $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or later is required. Select one with make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
