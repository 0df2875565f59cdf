PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
BIN = $(VENV)/bin

# The part of the suite that leans most on other libraries, and needs no extra.
TESTS ?= tests/columns tests/io/tables tests/io/model_file/test_stored.py tests/math \
	tests/utils/test_blas.py tests/prediction/test_default.py tests/cli/test_predict.py -k "not shifts"
TEST_TOOLS = hypothesis openpyxl polars pytest
INSTALL = $(BIN)/uv pip install --quiet --only-binary :all: --no-binary nearwise

.PHONY: demo test test-lowest test-newest lint docs

demo: $(VENV)/.plain
	$(BIN)/nearwise demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

test-lowest test-newest: test-%: $(VENV)/%/.installed
	$(VENV)/$*/bin/python -m pytest -q -p no:cacheprovider $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/zensical build --strict --clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@

$(VENV)/lowest/.installed: pyproject.toml $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(INSTALL) --python $(@D) --resolution lowest-direct -r pyproject.toml --extra all
	$(INSTALL) --python $(@D) --editable . $(TEST_TOOLS)
	touch $@

# Without the extras, some of which have no wheels for a new Python in its first months.
$(VENV)/newest/.installed: pyproject.toml $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(@D)
	$(INSTALL) --python $(@D) --editable . $(TEST_TOOLS)
	touch $@
