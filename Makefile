PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
SUITE ?= headline

.PHONY: sample test lint bench constraints

sample: $(VENV)/.installed
	$(BIN)/causaldisc build configs/sample.json

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITE)

constraints:
	uv pip compile --universal --all-extras --python-version 3.11 --no-header --no-annotate -q pyproject.toml -o constraints.txt

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	$(BIN)/python -m compileall -q causaldisc
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@

$(VENV)/.bench: $(VENV)/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	touch $@
