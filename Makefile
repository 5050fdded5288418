# ONNX Runtime has no build for Python 3.15, so the extras are installed on the one before.
PYTHON ?= python$(shell cat .python-version)
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
CONDA := $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-learning test-newest test-label-studio bench gpu-check lint types stubs install database

demo: database
	$(BIN)/annot demo

test: lint types database
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile -m "not learning"

test-learning: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 -m learning

# The core's tests, without the extras, on the newest Python.
test-newest:
	$(NEWEST_PYTHON) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet --editable . hypothesis pytest pytest-timeout pytest-xdist
	build/newest/bin/python -m pytest -q --numprocesses 2 -p tests.core_only -p no:cacheprovider --ignore tests/test_install.py

# A round trip through a real server, which needs older libraries and so has its own environment.
LABEL_STUDIO_PYTHON ?= python3.11
test-label-studio: install
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --no-python-downloads --python $(LABEL_STUDIO_PYTHON) build/label-studio
	$(BIN)/uv pip install --quiet --system-certs --python build/label-studio label-studio
	$(BIN)/pytest -q tests/label_studio_server.py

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
	@command -v $(PYTHON) >/dev/null || { echo "This needs $(PYTHON). PYTHON=... names another."; exit 1; }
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
	|| echo "No MongoDB: the viewer will not run. See docs/viewer.md."
