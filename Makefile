PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test

run: $(INSTALLED)
	$(BIN)/python app.py $(ARGS)

# mypy reads its paths from pyproject.toml: the source, and not the tests.
test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(ARGS)

# One command, so that the pins decide what the project's ranges resolve to.
$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -r requirements.txt -e .
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "LUSTER needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
