PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export UV_COMPILE_BYTECODE ?= true

.PHONY: install demo ui test test-cluster test-versions lint bench

install: .venv/.installed

.venv/.installed: setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/paprika demo

ui: install
	$(BIN)/paprika ui

test: install
	$(BIN)/pytest -m "not slow"

test-cluster: install
	$(BIN)/pytest -m "slow and not versions"

test-versions: install
	$(BIN)/pytest -m versions -k "$(ONLY)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ONLY)
