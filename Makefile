# Each target sets up what it needs. To use an environment of your own, which is then left as it
# is, name it: `make test VENV=path`.
PYTHON ?= python3

ifeq ($(origin VENV),undefined)
VENV := .venv
RUNTIME := $(VENV)/.runtime
DEVELOP := $(VENV)/.develop
endif

BIN := $(abspath $(VENV))/bin
export PYTHONPATH := $(CURDIR)/python

.PHONY: build

build: $(RUNTIME)
	@$(BIN)/python -m tools.native

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet --editable '.[demo]'
	@touch $@
