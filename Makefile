PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Wheels only: a missing wheel fails at once instead of starting a source build.
PIP_OPTIONS := --quiet --disable-pip-version-check --only-binary :all:
INSTALL := $(BIN)/python -m pip install $(PIP_OPTIONS)
PYTEST := $(BIN)/python -m pytest -n 3 --dist loadgroup
BENCHMARKS ?= matrices engine python_api portfolio websocket commands serving page files analysis kafka
# Bytewax has no wheel for a Python newer than 3.12, so the peers have their own environment.
PEER_PYTHON ?= $(shell python3.12 --version >/dev/null 2>&1 && echo python3.12 || echo python3.11)
PEER_VENV := $(VENV)/peers

# The command sets this itself. Tests and benchmarks import the code, so they need it too.
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: demo watch test test-quick lint bench

demo: $(VENV)/installed
	$(BIN)/comove demo $(ARGS)

watch: $(VENV)/installed
	$(BIN)/comove watch $(ARGS)

test: $(VENV)/installed-dev
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/installed-dev
	$(PYTEST) -m "not slow and not integration" $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: export BENCHMARK_PEER_PYTHON = $(PEER_VENV)/bin/python
bench: $(VENV)/installed-bench $(PEER_VENV)/installed
	$(BIN)/python -m compileall -q comove detectors monitor streams
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; done

# --clear replaces an environment that an older interpreter created.
$(VENV)/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("comove needs Python 3.15 or later, but $(PYTHON) is %d.%d; run make with PYTHON=python3.15" % sys.version_info[:2])'
	@echo "Installing comove into $(VENV); this takes a minute or two."
	$(PYTHON) -m venv --clear $(VENV)
	$(INSTALL) --requirement requirements.txt
	$(INSTALL) --no-deps --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(INSTALL) --requirement requirements-dev.txt
	touch $@

$(VENV)/installed-bench: $(VENV)/installed-dev
	$(INSTALL) --editable ".[bench]"
	touch $@

$(PEER_VENV)/installed: $(VENV)/installed benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv --clear $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install $(PIP_OPTIONS) --requirement benchmarks/peers/requirements.txt
	touch $@
