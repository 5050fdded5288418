PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && { echo $$p; break; }; done)
BIN := .venv/bin
CONDA := $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-versions test-lowest test-newest bench gpu-check lint types stubs install database

demo: database
	$(BIN)/annot demo

test: lint types database
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The core's tests, without the extras, at both ends of the versions that annot accepts.
test-versions:
	$(MAKE) --jobs 2 test-lowest test-newest

test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) tests/lowest_versions.py > build/lowest/constraints.txt
	$(call test_core,build/lowest,--constraint build/lowest/constraints.txt)

test-newest:
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda."; exit 1; }
	rm -rf build/newest
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/build/newest" --override-channels --channel conda-forge python pip
	$(call test_core,build/newest)

define test_core
	$(1)/bin/python -m pip install --quiet $(2) --editable . hypothesis pytest pytest-timeout
	$(1)/bin/python --version
	$(1)/bin/python -m pytest -q -p tests.core_only -p no:cacheprovider --ignore tests/test_install.py
endef

bench: install
	$(BIN)/python -m tests.benchmarks $(SUITES)

# With the annot that python3 has, from .venv if there is one. It installs and downloads nothing.
gpu-check:
	python3 -c "import torch; assert torch.accelerator.is_available(), 'torch finds no GPU'"
	HF_HUB_OFFLINE=1 python3 -m pytest -q $(addprefix tests/trainers/,test_devices.py test_gpu_recipe.py test_losses.py)
	HF_HUB_OFFLINE=1 python3 -m tests.benchmarks.gpu $(DATA)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: install
	$(BIN)/mypy

stubs: install
	$(BIN)/python -m tests.stubs

install: .venv/installed

.venv/installed: pyproject.toml
	@test -n "$(PYTHON)" || { echo "annot needs Python 3.11 or later."; exit 1; }
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	touch $@

# FiftyOne can install without its mongod. Without one, the viewer and its tests are left out.
database: install
	@$(BIN)/python -c 'from annot.viewer.database import *; exit(not (fiftyone_has_mongod() or find_mongod()))' \
	|| { test -n "$(CONDA)" \
		&& $(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv/mongodb" --override-channels --channel conda-forge mongodb \
		&& ln -sf ../mongodb/bin/mongod $(BIN)/mongod; } \
	|| echo "No MongoDB: the viewer will not run. See docs/review.md."
