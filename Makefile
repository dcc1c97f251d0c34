# Needs only Python 3.11+ and make. Pass options in ARGS: make run ARGS=--demo
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test faults bench lint install

run: .venv/.installed
	@exec $(BIN)/pombo up $(ARGS)

# Most tests mostly wait, so two run at a time. The fault tests need the machine to themselves.
test: .venv/.installed-dev
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/faults
	$(BIN)/pytest tests/faults
endif

faults: .venv/.installed-dev
	@$(BIN)/python -m tests.faults $(ARGS)

bench: .venv/.installed-dev
	@$(BIN)/python -m tests.bench $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pombo needs Python 3.11 or later: name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	@touch .venv/.installed $@
