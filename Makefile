PYTHON ?= python3
ARGS ?=
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: help train smoke test lint test-cuda test-docs test-gpu test-mcu bench bench-presets

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\2/p' Makefile | awk -F: '{printf "%-15s %s\n", $$1, $$2}'

train: .venv/with-product ## Train on MNIST, on the GPU if there is one; ARGS="--preset=fast" adds flags
	@extra=$$($(BIN)/python lenet_cli/backends/cuda/probe.py); [ -z "$$extra" ] || $(MAKE) -s .venv/with-$$extra
	$(BIN)/lenet-train $(ARGS)

smoke: .venv/with-product ## Train the installed command on data/tiny, and see that it learns
	$(BIN)/lenet-train --data_dir=data/tiny --preset=fast --epochs=10 --random_seed=1 --json | $(BIN)/python -c \
		'import json, sys; e = json.load(sys.stdin)["test_error"]; print(f"{e:.1%} error"); sys.exit(e > 0.15)'

test: .venv/with-dev ## Run the tests
	$(BIN)/pytest -n 2 --dist worksteal -q $(ARGS)

lint: .venv/with-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-cuda: .venv-cuda/ready ## Test the CUDA back end without a GPU; installs NVIDIA's wheels, and needs g++
	.venv-cuda/bin/pytest -q tests/cuda $(ARGS)

test-gpu: ## Test the CUDA back end on a card, with PYTHON as it is and no network
	$(PYTHON) -m pytest -q tests/cuda --real-gpu $(ARGS)

test-docs: .venv/with-dev ## Run the lab notebook and the commands of the README, and check the manual's links
	$(BIN)/pytest -q tests/manual $(ARGS)

test-mcu: .venv/with-dev ## Run an exported network on an emulated Cortex-M0; needs ARM's gcc and QEMU
	$(BIN)/pytest -q tests/mcu $(ARGS)

# Given a PYTHON, the benchmarks use it as it is and install nothing.
ifeq ($(origin PYTHON),file)
BENCH := $(BIN)/python
bench bench-presets: .venv/with-peers
else
BENCH := $(PYTHON)
endif

bench: ## Time steps, commands and ops beside PyTorch and ONNX Runtime; ARGS names parts, and PHOTOS a folder
	$(BENCH) -m benchmarks $(ARGS)

bench-presets: ## Measure the errors and times of the presets; ARGS names rows, and CIFAR a folder of that data
	$(BENCH) -m benchmarks.presets $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-product: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) -e .
	@touch $@

.venv/with-torch: .venv/with-dev
	$(BIN)/python $(PIP) torch==2.13.0
	@touch $@

# Numba is for the earlier release that benchmarks/release.py times.
.venv/with-peers: .venv/with-torch
	$(BIN)/python $(PIP) 'numba==0.68.*'
	@touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) -e '.[$*]'
	@touch $@

.venv-cuda/ready: pyproject.toml
	$(PYTHON) -m venv .venv-cuda
	.venv-cuda/bin/python $(PIP) -e '.[test-cuda]'
	@touch $@
