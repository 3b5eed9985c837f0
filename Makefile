PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find native -name '*.[ch]pp')
FORMULAS := $(wildcard $(addprefix src/samebits/kernels/portable/,as_cpp.py expressions.py formulas/*.py formulas/*/*.py))
NATIVE := CMakeLists.txt pyproject.toml src/samebits/startup/samebits.pth $(SOURCES) $(FORMULAS)

# The requirements on one line of pyproject.toml, each in quotes.
listed = $(or $(shell sed -n 's/^$(1) = \[\(.*\)\]$$/\1/p' pyproject.toml | tr -d ,),$(error pyproject.toml has no line `$(1) = [...]`))

# Makes .venv-$(1) with the Python $(2), and installs there whatever follows.
fresh-environment = $(2) -m venv --clear $(VENV_FLAGS) .venv-$(1) && MAKEFLAGS= .venv-$(1)/bin/pip install --quiet --no-compile

# Each of the many fresh processes would compile PyTorch's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo wheel test test-all test-installs test-versions test-oldest test-newest test-old test-arm test-no-fma
.PHONY: lint bench gpu status editable-wheel demo-first-two demo-last

install: .venv/.samebits

.venv/.build-tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile $(call listed,requires) ninja $(if $(shell command -v cmake),,cmake)
	touch $@

.venv/.requirements: .venv/.build-tools requirements-dev.txt requirements-demo.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt $(call listed,dependencies)
	touch $@

# The import compiles only those modules that the demo uses, and does so while the C++ is still being built.
.venv/.demo-requirements: .venv/.build-tools requirements-demo.txt
	$(BIN)/pip install --quiet --no-compile -r requirements-demo.txt $(call listed,dependencies)
	$(BIN)/python -m compileall -q src
	$(BIN)/python -c 'import torch._dynamo, sklearn.datasets, typer, rich.console, jinja2'
	touch $@

# pip is not used here, since another pip is changing the environment. Ninja is to use every core, whatever make does.
editable-wheel: .venv/.build-tools
	rm -rf build/editable
	MAKEFLAGS= PATH="$(abspath $(BIN)):$$PATH" SKBUILD_BUILD_DIR=build SKBUILD_CMAKE_DEFINE=SAMEBITS_QUICK_BUILD=$(QUICK) \
		$(BIN)/python -c 'from scikit_build_core.build import build_editable; build_editable("build/editable")'

# Installs the requirements $(1) while samebits is built. $(2) is the value of SAMEBITS_QUICK_BUILD.
define install-with
	$(MAKE) --silent --jobs=2 $(1) editable-wheel QUICK=$(2)
	$(BIN)/pip install --quiet --force-reinstall --no-deps build/editable/*.whl
	touch $@
endef

.venv/.samebits: requirements-dev.txt requirements-demo.txt $(NATIVE)
	$(call install-with,.venv/.requirements,OFF)

.venv/.demo: requirements-demo.txt $(NATIVE)
	$(call install-with,.venv/.demo-requirements,ON)

# The last command runs beside the first two, and its output is shown after theirs.
FIXED := $(BIN)/samebits check --fix examples/digits_graph.py
demo: $(if $(wildcard .venv/.samebits),install,.venv/.demo)
	@log=$$(mktemp); OMP_WAIT_POLICY=passive $(MAKE) --no-print-directory --jobs=2 demo-first-two demo-last LOG="$$log"; \
		status=$$?; echo $(FIXED); cat "$$log"; rm "$$log"; exit $$status

# This check must find the race, and so exit with 1.
demo-first-two:
	$(BIN)/python examples/portable.py
	$(BIN)/samebits check examples/digits_graph.py; test $$? -eq 1

demo-last:
	@$(FIXED) >"$(LOG)" 2>&1

# Most tests start fresh processes, which should not each compile the source.
test test-all: install
	$(BIN)/python -m compileall -q src
	OMP_WAIT_POLICY=passive $(BIN)/pytest --quiet --numprocesses=2 $(if $(filter test,$@),-m 'not slow')

wheel: dist/.built

# For Linux. The wheel is built from the sdist, and abi3audit fails if it uses more than Python 3.10's stable ABI.
dist/.built: $(NATIVE) $(shell find src -type f -not -name '*.pyc')
	rm -rf dist
	$(call fresh-environment,wheel,$(PYTHON)) build auditwheel patchelf abi3audit
	MAKEFLAGS= .venv-wheel/bin/python -m build --outdir dist/unrepaired -C cmake.define.SAMEBITS_BUNDLE_OPENMP=ON
	PATH="$(abspath .venv-wheel/bin):$$PATH" auditwheel repair --wheel-dir dist dist/unrepaired/*.whl
	.venv-wheel/bin/abi3audit --strict dist/*.whl
	mv dist/unrepaired/*.tar.gz dist && rm -r dist/unrepaired
	touch $@

# Each way to install, and then the README's examples in another folder. The git URL has only what is committed.
FROM_wheel := --only-binary=:all: dist/*.whl
FROM_sdist := dist/*.tar.gz
FROM_git := 'git+file://$(CURDIR)'

test-installs: test-install-wheel test-install-sdist test-install-git

test-install-%: wheel
	$(call fresh-environment,$*-install,$(PYTHON)) -r requirements-demo.txt $(FROM_$*)
	.venv-$*-install/bin/python tools/try_install.py
	rm -r .venv-$*-install

test-versions: test-oldest test-old test-newest

# The requirements that a line of pyproject.toml lists, each at exactly its minimum.
oldest = $(subst >=,==,$(foreach line,$(1),$(call listed,$(line))))
OLDEST_PYTHON ?= python3.10
OLDEST_TORCH ?= $(call oldest,torch)
NEWEST_PYTHON ?= python3.15
NEWEST_TORCH ?= torch
VERSION_TESTS ?= $(shell grep -v '^\#' tests/for_other_versions.txt)

test-oldest:
	$(call fresh-environment,oldest,$(OLDEST_PYTHON)) $(call oldest,requires dependencies notebook) $(OLDEST_TORCH) \
		'cmake==3.18.*' ninja pytest scikit-learn 'scipy<1.12' 'pandas<2.1' polars dill cloudpickle
	MAKEFLAGS= PATH="$(abspath .venv-oldest/bin):$$PATH" .venv-oldest/bin/pip install --quiet --no-build-isolation --no-deps .
	FRAMEWORKS=torch .venv-oldest/bin/pytest --quiet -m 'not slow' $(VERSION_TESTS)

test-newest: wheel
	$(call fresh-environment,newest,$(NEWEST_PYTHON)) dist/*.whl $(call listed,notebook) $(NEWEST_TORCH) \
		pytest scikit-learn pandas polars networkx dill cloudpickle
	FRAMEWORKS=torch .venv-newest/bin/pytest --quiet -m 'not slow' $(VERSION_TESTS)

# Older releases of the other frameworks, with what those need and fail to ask for.
OLD_jax := $(call oldest,jax) optax
OLD_tensorflow := tensorflow==2.12.1
# That TensorFlow brings a JAX that is too old, whose warning the tests do not expect.
REMOVE_tensorflow := jax jaxlib
OLD_tensorflow-minimum := $(call oldest,tensorflow) 'protobuf<3.21' 'numpy<1.24'
# The tests left out need a newer Keras, or take too long under that XLA.
ONLY_tensorflow-minimum := -m 'not slow' -k 'not xla and not test_fingerprints'

test-old: test-old-jax test-old-tensorflow test-old-tensorflow-minimum

test-old-%: wheel
	$(call fresh-environment,old-$*,$(OLDEST_PYTHON)) dist/*.whl $(OLD_$*) pytest
	$(if $(REMOVE_$*),.venv-old-$*/bin/pip uninstall --quiet --yes $(REMOVE_$*))
	FRAMEWORKS=$(*:-minimum=) .venv-old-$*/bin/pytest --quiet tests/frameworks/compiled tests/frameworks/$(*:-minimum=) $(ONLY_$*)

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
