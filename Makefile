PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run install test lint bench

run: $(INSTALLED)
	$(BIN)/spml app

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Everything takes an hour and a half. For some of it: make bench ONLY="engine study"
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ONLY)

$(INSTALLED): pyproject.toml requirements.txt requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements-dev.txt -e .
	touch $@
