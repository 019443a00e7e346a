PYTHON ?= python3
ARGS ?=
VENV ?= .venv
BIN := $(VENV)/bin
PIP := -m pip install --quiet --disable-pip-version-check
RECENT := import sys; sys.version_info >= (3, 11) or sys.exit(1)

.PHONY: help train smoke test lint test-cluster test-cuda test-docs test-gpu test-kernels test-mcu test-page test-ports bench bench-cluster bench-presets always

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\2/p' Makefile | awk -F: '{printf "%-15s %s\n", $$1, $$2}'

train: $(VENV)/with-product ## Train on MNIST, on the GPU if there is one; ARGS="--preset=fast" adds flags
	@extra=$$($(BIN)/python lenet_cli/backends/cuda/probe.py); [ -z "$$extra" ] || $(MAKE) -s $(VENV)/with-$$extra || \
		echo "warning: the $$extra extra could not be installed, so the GPU may not be used" >&2
	$(BIN)/lenet-train $(ARGS)

smoke: $(VENV)/with-product ## Train the installed command on data/tiny, and see that it learns
	$(BIN)/lenet-train --data_dir=data/tiny --preset=fast --epochs=10 --random_seed=1 --json | $(BIN)/python -c \
		'import json, sys; e = json.load(sys.stdin)["test_error"]; print(f"{e:.1%} error"); sys.exit(e > 0.15)'

test: $(VENV)/with-dev ## Run the tests
	@$(BIN)/python -m compileall -q lenet_cli  # once, for the many commands that they start
	@# A third worker uses the time in which the others wait for a child process.
	$(BIN)/pytest -n 3 --dist worksteal -q -m "not kernels" $(ARGS)

test-kernels: $(VENV)/with-dev ## Run the CPU kernels as Python with their bounds checked, and at other vector widths
	$(BIN)/pytest -n 2 --dist worksteal -q -m kernels tests/backends $(ARGS)

lint: $(VENV)/with-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-cuda: ## Test the CUDA back end without a GPU; installs NVIDIA's wheels for both extras and for Colab, and needs g++
	@$(MAKE) -s VENV=.venv-cuda .venv-cuda/with-test-cuda
	.venv-cuda/bin/pytest -n 2 --dist worksteal -q tests/cuda $(ARGS)
	@$(MAKE) -s VENV=.venv-cuda12 .venv-cuda12/with-test-cuda12
	.venv-cuda12/bin/pytest -q tests/cuda/test_bindings.py
	@$(MAKE) -s VENV=.venv-colab .venv-colab/like-colab
	.venv-colab/bin/pytest -n 2 --dist worksteal -q tests/cuda/test_bindings.py tests/colab

test-gpu: ## Test the CUDA back end on a card, with PYTHON as it is and no network
	$(PYTHON) -m pytest -q tests/cuda --real-gpu $(ARGS)

test-docs: $(VENV)/with-dev ## Run the tutorial, the guides, the lab notebook and the README, and check the links
	$(BIN)/pytest -q tests/manual $(ARGS)

test-mcu: $(VENV)/with-dev ## Run an exported network on an emulated Cortex-M0 and M4; needs ARM's gcc and QEMU
	$(BIN)/pytest -q tests/mcu $(ARGS)

test-page: $(VENV)/with-test-page $(VENV)/with-firefox ## Drive an exported page in Chromium and Firefox; needs chromium, chromium-driver and micromamba
	PATH="$(abspath $(VENV))/firefox/bin:$$PATH" $(BIN)/pytest -n 2 --dist loadgroup -q tests/page $(ARGS)

test-ports: $(VENV)/with-dev ## Run short jobs on Windows Python under Wine and on ARM under QEMU; needs Debian and micromamba
	$(BIN)/pytest -n 2 --dist loadgroup -q tests/ports $(ARGS)

test-cluster: $(VENV)/with-dev ## Run on two hosts with a slow link, under Open MPI and under Slurm; needs root and Debian's packages
	tests/cluster/two_hosts.sh $(BIN)/pytest -q tests/cluster $(ARGS)

bench-cluster: $(VENV)/with-dev ## Time steps on those two hosts, beside one
	tests/cluster/two_hosts.sh $(BIN)/python -m benchmarks.cluster

# Given a PYTHON, the benchmarks use it as it is and install nothing. Otherwise they get an environment of their
# own, because PyTorch brings CUDA 13's libraries, which would break the cuda12 extra.
ifeq ($(origin PYTHON),file)
BENCH := .venv-peers/bin/python
bench bench-presets: peers
else
BENCH := $(PYTHON)
endif

bench: ## Time steps, commands and ops beside PyTorch, ONNX Runtime and OpenVINO; ARGS names parts, and PHOTOS a folder
	$(BENCH) -m benchmarks $(ARGS)

bench-presets: ## Measure the errors and times of the presets; ARGS names rows, and IMAGES and CIFAR folders of data
	$(BENCH) -m benchmarks.presets $(ARGS)

peers: always
	@$(MAKE) -s VENV=.venv-peers .venv-peers/with-torch
	@$(BENCH) $(PIP) --no-deps openvino  # which leaves out its telemetry package
	@[ "$$($(BENCH) lenet_cli/backends/cuda/probe.py)" != cuda13 ] || $(MAKE) -s VENV=.venv-peers .venv-peers/with-cuda13

# An environment is made again if its Python is gone, too old or without pip, as a failed attempt leaves it.
$(VENV)/made: always
	@if ! $(BIN)/python -c '$(RECENT); import pip' 2>/dev/null; then \
		$(PYTHON) -c '$(RECENT)' 2>/dev/null || { \
			echo "error: '$(PYTHON)' is not Python 3.11 or later; name one, as in: make PYTHON=python3.12" >&2; exit 1; }; \
		rm -f $(VENV)/made $(VENV)/with-* $(VENV)/like-*; \
		[ "$$(command -v $(PYTHON))" -ef $(BIN)/python ] || rm -f $(BIN)/python $(BIN)/python3*; \
		$(PYTHON) -m venv $(VENV) || exit 1; \
	fi; [ -e $@ ] || touch $@

$(VENV)/with-product: pyproject.toml $(VENV)/made
	$(BIN)/python $(PIP) -e .
	@touch $@

# Colab's packages come first, and then ours as a user installs them.
$(VENV)/like-colab: tests/colab/packages.txt pyproject.toml $(VENV)/made
	$(BIN)/python $(PIP) -r $<
	$(BIN)/python $(PIP) .
	@touch $@

$(VENV)/with-torch: $(VENV)/with-dev
	$(BIN)/python $(PIP) torch==2.13.0
	@touch $@

# Debian has no geckodriver. This Firefox uses the system's GTK and ALSA, which Debian's chromium brings.
$(VENV)/with-firefox: $(VENV)/made
	@command -v micromamba >/dev/null || { echo "error: install micromamba, which fetches Firefox" >&2; exit 1; }
	rm -rf $(VENV)/firefox
	micromamba create -q -y -p "$(abspath $(VENV))/firefox" --override-channels -c conda-forge firefox geckodriver
	@touch $@

$(VENV)/with-%: pyproject.toml $(VENV)/made
	$(BIN)/python $(PIP) -e '.[$*]'
	@touch $@
