PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint oldest newest integration bench docs screenshot

demo: $(VENV)/.run
	$(BIN)/tracekit demo

# Many tests start Python, which without stored bytecode would compile tracekit each time.
test: $(VENV)/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ $(VENV)/.run

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

AGAIN := -q -n auto --dist worksteal

# What leans on a dependency, with every dependency at its floor in pyproject.toml. Sealing
# needs a newer cryptography, and the sample reducers a newer SDK.
oldest: $(VENV)/.dev
	bash integration/install floors
	PYTHONDONTWRITEBYTECODE= integration/.venv-floors/bin/pytest $(AGAIN) \
		tests/capture/sdk tests/capture/recorder tests/bisect tests/index/test_sql.py tests/tui \
		-k 'not seal and not test_user_reducer'

# What runs inside the user's process, on the newest Python.
newest: $(VENV)/.dev
	bash integration/install newest
	PYTHONDONTWRITEBYTECODE= integration/.venv-newest/bin/pytest $(AGAIN) \
		tests/capture tests/replay/clock tests/replay/test_plugin.py

integration: $(VENV)/.dev
	bash integration/run

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py

screenshot: $(VENV)/.dev
	$(BIN)/python docs/screenshot.py
