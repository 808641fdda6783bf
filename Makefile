# Every target sets up what it needs. Verilator installs itself when it is first used.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: help install demo test lint format clean

help:
	@echo "make demo     train a small CNN, turn it into RTL and simulate it"
	@echo "make test     run the tests on $(JOBS) cores (more arguments: ARGS=...)"
	@echo "make lint     check style, types and the layers of the package"
	@echo "make format   reformat the code"
	@echo "make install  only set up $(VENV)"
	@echo "make clean    remove build/ and caches"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python examples/digits.py

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses $(JOBS) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
