# Every target first installs what it needs into $(VENV). docs/contributing.md describes them.

PYTHON ?= python3
VENV ?= .venv
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)

# The newest CUDA that the driver supports, or 0. Override it with, say, `make lab CUDA=12`.
CUDA := $(shell $(PYTHON) -Bc 'from workbench.core.devices import driver_version as v; print((v() or [0])[0])')
# CUDA 13 compiles for no GPU older than Turing, whatever the driver supports.
ifneq ($(filter 5.% 6.% 7.0 7.2,$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null)),)
CUDA := $(if $(filter 0 11,$(CUDA)),$(CUDA),12)
endif
# The extra to install in CuPy's place where there is no driver.
WITHOUT_DRIVER ?=
# More requirements, to choose among the versions that the extras allow.
PINS ?=
CUPY := $(if $(filter 12,$(CUDA)),cuda12,$(if $(filter 13 14 15,$(CUDA)),cuda13,$(WITHOUT_DRIVER)))

BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed-$(or $(CUPY),cpu)
LOWEST := $(VENV)/lowest
# Some tests fill a GPU's memory, so with one they take turns.
WORKERS ?= $(if $(filter 0,$(CUDA)),auto,0)
PYTEST := -m pytest --ignore=tests/project --numprocesses=$(WORKERS) --maxprocesses=4 --dist=loadfile

.PHONY: help install lab test test-slow test-lowest lint check bench notebooks recordings

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 18

install: $(INSTALLED) ## install the workbench, and the CuPy that fits the driver

lab: install ## open the tour in JupyterLab
	$(BIN)/python -m workbench lab notebooks -- \
		--ServerApp.root_dir=. --LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb $(LAB_OPTIONS)

test: install ## run the quick tests
	$(BIN)/python $(PYTEST) -m 'not slow'

test-slow: install ## run the other tests
	$(BIN)/python $(PYTEST) -m slow

# The tools in the dev extra have no bounds, so the lowest versions go in as constraints.
test-lowest: install ## run the quick and browser tests on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps --no-annotate --no-header \
		--extra dask --extra files $(CUPY:%=--extra %) --output-file $(LOWEST)/constraints.txt pyproject.toml
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/constraints.txt --editable '.[$(CUPY:%=%,)dev]'
	$(LOWEST)/bin/python $(PYTEST) -m 'not slow or browser'

lint: install ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: install ## run every notebook and example, and install from a wheel and from git
	$(BIN)/python -m pytest tests/project

bench: install ## time the workbench beside its peers
	$(if $(filter 0,$(CUDA)),,$(BIN)/pip install --quiet --no-deps cuda-cccl)  # the newest CUB's headers
	@failed=0; for name in $(basename $(notdir $(wildcard tests/bench/bench_*.py))); do \
		echo "== $$name"; $(BIN)/python -m tests.bench.$$name || failed=1; \
	done; exit $$failed

notebooks: install ## run the notebooks and store their outputs
	$(BIN)/python -m tests.project.refresh_notebooks $(NOTEBOOKS)

recordings: install ## remake data/ (needs a GPU)
	$(BIN)/python -m workbench.recordings

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "$(PYTHON) is not Python 3.11 or newer. Name one that is: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

# The two builds of CuPy share one folder, so a change of build removes the old one first.
$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(if $(wildcard $@),,$(BIN)/pip uninstall --quiet --quiet --yes cupy-cuda12x cupy-cuda13x)
	rm -f $(VENV)/installed-*
	$(BIN)/pip install --disable-pip-version-check --editable '.[$(CUPY:%=%,)dev]' $(PINS:%='%')
	touch $@
