# The formatters and linters. requirements/dev.txt pins them.
.PHONY: lint lint-python lint-native lint-workflows format

FORMATTED := $(CPP) $(wildcard benchmarks/*/*.c)
TIDY := build/tidy
ACTIONLINT := build/actionlint

lint: lint-python lint-native

lint-python: $(MAIN)/.built $(MAIN)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# CMake says how each file is compiled, so the bindings are read in their few unity files.
lint-native: $(MAIN)/.dev
	@$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/cmake -S . -B $(TIDY) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DPython_EXECUTABLE=$(BIN)/python \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(BIN)/run-clang-tidy.py -p $(TIDY) -quiet -hide-progress

# Not part of `lint`: actionlint's makers have no package on PyPI, so it comes from conda-forge.
lint-workflows: $(ACTIONLINT)/.base
	PATH="$(abspath $(ACTIONLINT))/bin:$$PATH" actionlint
	$(ACTIONLINT)/bin/shellcheck .ci/run tools/*.sh

$(ACTIONLINT)/.base:
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		actionlint=1.7.12 shellcheck
	@touch $@

format: $(MAIN)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(FORMATTED)
