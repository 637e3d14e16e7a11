# Each target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=python3.15
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	$(BIN)/gpssm demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 2 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

# pip is the last thing that venv writes, so a set-up that failed half way is tried again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "gpssm needs Python 3.15 or later. Name one, as in: make PYTHON=python3.15" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
