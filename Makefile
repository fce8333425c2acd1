PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark wheel

demo: .venv/.product
	$(BIN)/python examples/iris.py
	$(BIN)/nearleaf train examples/play_tennis.csv -o .venv/play_tennis.nearleaf
	$(BIN)/nearleaf predict .venv/play_tennis.nearleaf Outlook=sunny Temperature=cool Humidity=high Wind=strong

test: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/nearleaf warmup
	$(BIN)/pytest -n auto

benchmark: .venv/.peers
	$(BIN)/python -m benchmarks $(SUITES)

wheel: | $(BIN)/python
	NEARLEAF_CPU_LEVELS=all $(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dask]" --group test
	touch $@

.venv/.peers: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dask]" --group peers
	touch $@
