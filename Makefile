# Needs only Python 3.11+ and make; `make test` gets the other programs that it uses.
# Pass options in ARGS: make run ARGS=--demo
PYTHON ?= python3
BIN := .venv/bin
IN_VENV := PATH="$$PWD/$(BIN):$$PATH"

# The tests start hundreds of processes, which use few of the installed modules. So pip compiles none for
# them, and each module's bytecode is written when it is first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test faults bench lint install test-tools packages node

run: .venv/.installed
	@exec $(BIN)/pombo up $(ARGS)

# Most tests mostly wait, so two run at a time. The fault tests need the machine to themselves.
test: test-tools
ifdef ARGS
	$(IN_VENV) $(BIN)/pytest $(ARGS)
else
	$(IN_VENV) $(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/faults
	$(IN_VENV) $(BIN)/pytest tests/faults
endif

faults: .venv/.installed-dev
	@$(BIN)/python -m tests.faults $(ARGS)

bench: .venv/.installed-dev
	@$(BIN)/python -m tests.bench $(ARGS)

# `make lint test` gets the tests' tools first, so that they arrive while pip and the linters work.
lint: $(if $(filter test,$(MAKECMDGOALS)),test-tools,install)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed-dev

test-tools:
	@tests/packages.sh begin
	@$(MAKE) --silent --no-print-directory --jobs 2 packages node .venv/.downloaded PYTHON="$$(tests/packages.sh python)"

packages:
	@tests/packages.sh install

# Debian 12 has Node.js 18, so a newer one comes from conda-forge and is linked into the venv.
node: .venv/.installed-dev
	@export $(IN_VENV); command -v npm >/dev/null && node --version | grep -q '^v[2-9][0-9]' \
		|| $(BIN)/python -m tests.support.tools node $(BIN)

# In the background: a test that needs one of these downloads waits for it, or makes it itself.
.venv/.downloaded: tests/support/tools.py | .venv/.installed-dev
	@($(BIN)/python -m tests.support.tools && touch $@) >.venv/downloads.log 2>&1 &

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pombo needs Python 3.11 or later: name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo 'Installing Pombo into .venv, which takes a minute or two.'
	@$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[dev]'
	@touch .venv/.installed $@
