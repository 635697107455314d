PYTHON ?= python3
BIN := .venv/bin
TORCH := $(shell grep '^torch==' requirements.txt)
# On Linux, pip's usual PyTorch brings gigabytes of CUDA libraries. Other systems' brings none.
CUDA ?= $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null && echo no)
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
.venv/.installed: requirements.txt pyproject.toml | .venv/.torch
	$(INSTALL) --constraint requirements.txt --editable .
	@touch $@

.venv/.installed-dev: requirements.txt pyproject.toml | .venv/.torch
	$(INSTALL) --requirement requirements.txt --editable .
	@touch .venv/.installed $@

# The CPU build comes from pip's own sources if they have it, or else from PyTorch's, which uv knows.
.venv/.torch: | $(BIN)/pip
ifeq ($(CUDA),no)
	@echo "No NVIDIA driver here, so PyTorch comes without CUDA. For CUDA, delete .venv and add CUDA=yes."
	@$(BIN)/pip show --quiet torch 2>/dev/null \
	|| $(INSTALL) --quiet --no-deps $(TORCH)+cpu 2>/dev/null \
	|| { $(INSTALL) 'uv>=0.8' && $(BIN)/uv pip install --python $(BIN)/python --no-deps --torch-backend cpu $(TORCH); } \
	|| echo "PyTorch's CPU build is out of reach, so its usual, larger build is installed."
endif
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "LUSTER needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
