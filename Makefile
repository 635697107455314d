PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check

.PHONY: run test

run: .venv/.installed
	$(BIN)/python app.py $(ARGS)

# mypy reads its paths from pyproject.toml: the source, and not the tests.
test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(ARGS)

# As constraints, the pins fix versions without installing the test tools.
.venv/.installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) --constraint requirements.txt --editable .
	@touch $@

.venv/.installed-dev: requirements.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) --requirement requirements.txt --editable .
	@touch .venv/.installed $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "LUSTER needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
