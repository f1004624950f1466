PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs lint test-oldest

demo: .venv/.plot
	$(BIN)/python examples/start/plot_bags_of_digits.py attention.png

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2 --cov

docs: .venv/.docs
	$(BIN)/python -m sphinx --fail-on-warning --keep-going docs docs/_build

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --constraint constraints-oldest.txt --editable ".[test]"
	.venv-oldest/bin/python -m pytest --numprocesses 2 $(OLD_WARNINGS)

# Old libraries use what newer ones deprecate.
OLD_WARNINGS := -W ignore::DeprecationWarning

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp per extra, so that each is installed once, and again when the requirements change.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
