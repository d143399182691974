PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# With PINS=no: the newest versions that have wheels for this computer, within pyproject.toml's ranges.
UNPINNED = --prefer-binary $(shell sed -n 's/==.*//p' requirements-dev.txt)
PACKAGES = $(if $(filter no,$(PINS)),$(UNPINNED),-r requirements-dev.txt)

# An environment is kept if it works and, where PYTHON was named, is of that version.
TOO_OLD := SPML Bias Lab needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.12
NEW_ENOUGH := -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "$(TOO_OLD)")'
usable = $1/bin/python $(NEW_ENOUGH) && $1/bin/python -m pip -V \
	$(if $(filter file,$(origin PYTHON)),,&& test "$$($1/bin/python -V)" = "$$($(PYTHON) -V)")
environment = ($(usable)) > /dev/null 2>&1 || { $(PYTHON) $(NEW_ENOUGH) && $(PYTHON) -m venv --clear $1; }

.PHONY: run install test test-quick test-oldest lint bench

run: $(INSTALLED)
	$(BIN)/spml app

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

test-quick: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m "not needs_more"

# The tests at the lower bounds of pyproject.toml, which have wheels for Python 3.11 and 3.12.
# For some of the tests: make test-oldest ONLY=tests/bias
test-oldest:
	@$(call environment,.venv-oldest)
	sed -n 's/.*"\([a-z][a-z0-9-]*\)[][a-z]*>=\([0-9.]*\)[",].*/\1==\2/p' pyproject.toml > .venv-oldest/bounds.txt
	.venv-oldest/bin/pip install -c .venv-oldest/bounds.txt -e '.[cluster]' hypothesis playwright pytest
	.venv-oldest/bin/pytest $(ONLY)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Everything takes hours. For some of it: make bench ONLY="engine study"
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ONLY)

$(INSTALLED): pyproject.toml requirements.txt requirements-dev.txt
	@$(call environment,.venv)
	$(BIN)/python -m pip install $(PACKAGES) -e . \
		|| { echo "If a pinned version has no wheel for this computer, try: make run PINS=no" >&2; false; }
	touch $@
