# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv
# Development uses the releases that the models in tests/saved were saved with.
# Users get any that setup.cfg allows.
TORCH ?= torch==2.13.0
PINS := '$(TORCH)' 'scikit-learn==1.9.1' 'skorch==1.4.0'
# `make test MARKS=` adds the slow tests, as .ci/run does.
MARKS ?= not slow
# For `make gpu`: the folder that holds fashion-mnist/, and `cuda` or `pretend`.
DATA ?= data
DEVICE ?= cuda

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile $(PINS) --editable
# The data is small, so more threads would only make the processes fight for cores.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# Modules are compiled on first use and not at install, so the result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test sweep lint docs gpu dev

demo: $(VENV)/has-package
	$(BIN)/python examples/plot_digits.py
	$(BIN)/python examples/plot_raw_table.py

test: $(VENV)/has-test
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal \
		-m '$(MARKS)'

# Before a release: every model of scikit-learn and of four other libraries as a member.
sweep: $(VENV)/has-test
	$(BIN)/python -m pip install --quiet $(PINS) catboost
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/members/sweep.py

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# From scratch, since Sphinx does not repeat the warnings of a page that it has cached.
docs: dev
	rm -rf docs/_build docs/generated
	$(ONE_THREAD) $(BIN)/sphinx-build -q -W --keep-going -b html docs docs/_build/html

gpu: $(VENV)/has-test
	$(BIN)/python benchmarks/gpu.py --data '$(DATA)' --device $(DEVICE) --out build/gpu

dev: $(VENV)/has-dev

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: setup.cfg Makefile | $(BIN)/pip
	$(INSTALL) . pandas
	touch $@

$(VENV)/has-test: setup.cfg Makefile | $(BIN)/pip
	$(INSTALL) '.[test]'
	touch $@ $(VENV)/has-package

$(VENV)/has-dev: setup.cfg Makefile | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/has-test $(VENV)/has-package
