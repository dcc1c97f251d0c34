# Needs only Python 3.11+ and make; `make test` gets the other programs that it uses.
# Pass options in ARGS: make run ARGS=--demo
PYTHON ?= python3
BIN := .venv/bin
TYPESCRIPT := api/clients/typescript
IN_VENV := PATH="$$PWD/$(BIN):$$PATH"

# The tests start hundreds of processes, which use few of the installed modules. So pip compiles none for
# them, and each module's bytecode is written when it is first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-python test-node faults bench lint typescript-types install test-tools python-tools packages node

run: .venv/.installed
	@exec $(BIN)/pombo up $(ARGS)

# Most tests mostly wait, so two run at a time. The fault tests need the machine to themselves.
test: PYTEST_NODE := --with-node
test: test-tools
test-python: python-tools
test test-python:
ifdef ARGS
	$(IN_VENV) $(BIN)/pytest $(PYTEST_NODE) $(ARGS)
else
	$(IN_VENV) $(BIN)/pytest $(PYTEST_NODE) --numprocesses 2 --dist loadfile --ignore tests/faults
	$(IN_VENV) $(BIN)/pytest tests/faults
endif

test-node: test-tools
	$(IN_VENV) $(BIN)/pytest tests/node $(or $(ARGS),--numprocesses 2 --dist loadfile)

faults: .venv/.installed-dev
	@$(BIN)/python -m tests.faults $(ARGS)

bench: .venv/.installed-dev
	@$(BIN)/python -m tests.bench $(ARGS)

# `make lint test` gets the tests' tools first, so that they arrive while pip and the linters work.
lint: $(if $(filter test,$(MAKECMDGOALS)),test-tools,install) $(TYPESCRIPT)/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	export $(IN_VENV); npm --prefix $(TYPESCRIPT) run --silent lint

# After a change to the OpenAPI document's schemas.
typescript-types: $(TYPESCRIPT)/node_modules/.installed
	export $(IN_VENV); npm --prefix $(TYPESCRIPT) run --silent generate

install: .venv/.installed-dev

test-tools: NODE_TOOLS := node
test-tools python-tools:
	@tests/packages.sh begin
	@$(MAKE) --silent --no-print-directory --jobs 2 packages $(NODE_TOOLS) .venv/.downloaded PYTHON="$$(tests/packages.sh python)"

packages:
	@tests/packages.sh install

# Debian 12 has Node.js 18, so a newer one comes from conda-forge and is linked into the venv.
node: .venv/.installed-dev
	@export $(IN_VENV); command -v npm >/dev/null && node --version | grep -q '^v[2-9][0-9]' \
		|| $(BIN)/python -m tests.support.tools node $(BIN)

$(TYPESCRIPT)/node_modules/.installed: $(TYPESCRIPT)/package.json | node
	export $(IN_VENV); cd $(TYPESCRIPT) && npm install --ignore-scripts --no-update-notifier
	@touch $@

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
