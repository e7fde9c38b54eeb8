# Every target sets up what it needs. These use one environment, .venv; noxfile.py has the others.
PYTHON ?= python3
WERROR ?= OFF
BIN := $(abspath .venv)/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')
FORMATTED := $(CPP) $(wildcard benchmarks/*/*.c)
DEFINE := --config-settings=cmake.define.BATCHLOOM_
BUILD := --quiet --no-build-isolation --no-deps --config-settings=build-dir=build/objects \
	$(DEFINE)WERROR=$(WERROR)
SESSIONS := baseline bench docs gate packages pictures report sanitize

.PHONY: demo test lint lint-python lint-native format clean $(SESSIONS)

demo: .venv/.built
	$(BIN)/batchloom bench

# Idle threads of torch's would otherwise spin on the cores that the other tests need.
test: .venv/.built .venv/.dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=logical --dist=worksteal

lint: lint-python lint-native

lint-python: .venv/.built .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# CMake says how each file is compiled, so the bindings are read in their few unity files.
lint-native: .venv/.dev
	@$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/cmake -S . -B build/tidy -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DPython_EXECUTABLE=$(BIN)/python \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(BIN)/run-clang-tidy.py -p build/tidy -quiet -hide-progress

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(FORMATTED)

$(SESSIONS): .venv/.nox
	$(BIN)/nox --session $@

clean:
	rm -rf build .nox .venv

# A stamp file says how far the environment has been set up.
.venv/.nox:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet nox
	@touch $@

.venv/.base: requirements/build.txt .venv/.nox
	$(BIN)/pip install --quiet -r $<
	@touch $@

.venv/.dev: requirements/dev.txt .venv/.base
	$(BIN)/pip install --quiet -r $<
	@touch $@

.venv/.built: .venv/.base pyproject.toml CMakeLists.txt tools/link_jpeg.cmake $(CPP)
	$(BIN)/pip install $(BUILD) $(DEFINE)JPEG=ON --editable .
	@touch $@

# For the other environments. They reuse the object files, so they cannot be built at once.
build/wheel-jpeg-ON/.built: | build/wheel-jpeg-OFF/.built
build/wheel-jpeg-%/.built: .venv/.built $(shell find python -name '*.py')
	rm -rf $(@D)
	$(BIN)/pip wheel $(BUILD) $(DEFINE)JPEG=$* --wheel-dir $(@D) .
	@touch $@
