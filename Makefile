# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')

.PHONY: demo test bench lint format clean

demo: $(VENV)/.built
	$(BIN)/batchloom bench

test: $(VENV)/.built $(VENV)/.dev
	$(BIN)/pytest

bench: $(VENV)/.built $(VENV)/.dev
	$(BIN)/pytest benchmarks

lint: $(VENV)/.built $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/cmake -S . -B build/werror -G Ninja -DCMAKE_BUILD_TYPE=Release -DBATCHLOOM_WERROR=ON \
		-DPython_EXECUTABLE=$(BIN)/python -Dpybind11_DIR="$$($(BIN)/pybind11-config --cmakedir)"
	$(BIN)/cmake --build build/werror

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf build $(VENV)

$(VENV)/.base: requirements/build.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.base
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(VENV)/.built: $(VENV)/.base pyproject.toml CMakeLists.txt $(CPP)
	$(BIN)/pip install --quiet --no-build-isolation --no-deps \
		--config-settings=build-dir=build/$(notdir $(VENV)) --editable .
	@touch $@
