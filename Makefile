PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find native -name '*.[ch]pp')
FORMULAS := $(wildcard $(addprefix src/samebits/kernels/portable/,as_cpp.py expressions.py formulas/*.py formulas/*/*.py))
NATIVE := CMakeLists.txt pyproject.toml src/samebits/startup/samebits.pth $(SOURCES) $(FORMULAS)

.PHONY: install demo test test-all test-old test-arm test-no-fma lint bench gpu status

install: .venv/.samebits

.venv/.requirements: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv/.samebits: .venv/.requirements $(NATIVE)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install --quiet --no-build-isolation --config-settings=build-dir=build --editable .
	touch $@

# The first check must find the race, and so exit with 1.
demo: install
	$(BIN)/python examples/portable.py
	$(BIN)/samebits check examples/digits_graph.py; test $$? -eq 1
	$(BIN)/samebits check --fix examples/digits_graph.py

# Most tests start fresh processes, which should not each compile the source.
test test-all: install
	$(BIN)/python -m compileall -q src
	OMP_WAIT_POLICY=passive $(BIN)/pytest --quiet --numprocesses=2 $(if $(filter test,$@),-m 'not slow')

# Old frameworks, each in an environment of its own.
OLD_tensorflow := tensorflow==2.12.1
OLD_jax := jax==0.5.0 optax

test-old: test-old-tensorflow test-old-jax

test-old-%:
	$(PYTHON) -m venv .venv-old-$*
	.venv-old-$*/bin/pip install --quiet $(OLD_$*) pytest .
	FRAMEWORKS=$* .venv-old-$*/bin/pytest --quiet tests/frameworks/compiled tests/frameworks/$*

# Portable mode's stored digests on other CPUs, under emulation. Both need Debian's qemu-user.
test-arm:
	tools/arm-python tests/portable_digests.py formulas ops 3

test-no-fma: install
	qemu-x86_64 -cpu Nehalem $(BIN)/python tests/portable_digests.py formulas ops 3

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

# Offline, with what $(PYTHON) already has: CUDA PyTorch, Triton, pytest, pytest-xdist, and pyproject.toml's needs.
gpu:
	$(PYTHON) tools/gpu_report.py $(or $(OUT),build)/gpu-report.txt

status: install
	$(BIN)/python -m benchmarks.status
