PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --constraint

.PHONY: demo test docs lint test-oldest

demo: $(VENV)/.plain
	$(BIN)/python examples/start/plot_bags_of_digits.py attention.png

# CI measures coverage too, with PYTEST_ADDOPTS=--cov.
test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses 2

docs: $(VENV)/.docs
	$(BIN)/python -m sphinx --fail-on-warning --keep-going docs docs/_build

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Old libraries use what newer ones deprecate.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python $(INSTALL) constraints-oldest.txt --editable ".[test]"
	.venv-oldest/bin/python -m pytest --numprocesses 2 -W ignore::DeprecationWarning

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra, so that each is installed once, and again when the requirements change.
$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) constraints.txt --editable ".$(filter-out [plain],[$*])"
	touch $@
