PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.plot
	$(BIN)/python examples/plot_digit_bags.py attention.png

test: .venv/.test
	$(BIN)/python -m pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp per extra, so that each is installed once, and again when the requirements change.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
