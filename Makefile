PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint oldest integration bench docs screenshot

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

# The recorder's tests again, on the oldest google-genai and websockets that pyproject.toml allows.
oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python -m pip install -q -e . google-genai==2.0.0 websockets==14.0 \
		pytest pytest-asyncio pytest-timeout hypothesis
	$(VENV)-oldest/bin/pytest -q tests/capture/sdk tests/capture/recorder

integration: $(VENV)/.dev
	PYTHON=$(PYTHON) bash integration/run

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py

screenshot: $(VENV)/.dev
	$(BIN)/python docs/screenshot.py
