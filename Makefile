# Every target sets up what it needs, in virtual environments of its own.
PYTHON ?= python3
MAIN := .venv
LEGACY := .venv-mxnet
VISION := .venv-vision
PEERS := .venv-peers
LEGACY_PEERS := .venv-mxnet-peers
BIN := $(abspath $(MAIN))/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')
NATIVE_SOURCES := pyproject.toml CMakeLists.txt $(CPP)
PYTHON_SOURCES := $(shell find python -name '*.py')
PIP_BUILD := --quiet --no-build-isolation --no-deps
DEFINE := --config-settings=cmake.define.BATCHLOOM_

.PHONY: demo test test-main test-legacy test-vision test-recogniser lint format packages clean

demo: $(MAIN)/.built
	$(BIN)/batchloom bench

test: test-main test-legacy

test-main: $(MAIN)/.built $(MAIN)/.dev
	$(BIN)/pytest

# With MXNet, the oldest NumPy, no torch, and a wheel built without libjpeg-turbo.
test-legacy: $(LEGACY)/.built
	@test -e $(LEGACY)/.mxnet || { \
		echo "MXNet 1.9.1 has no wheel that fits this platform or Python; skipping its tests."; \
		test -z "$$BATCHLOOM_REQUIRE_MXNET"; }
	BATCHLOOM_EXPECT_JPEG=Pillow $(LEGACY)/bin/pytest tests/with_mxnet tests/stability \
		$(wildcard $(patsubst %,tests/*/test_%.py,images package speech storage))

# Not part of `test`, since torchvision brings a torch of several gigabytes.
test-vision: $(VISION)/.built
	$(VISION)/bin/pytest tests/with_torchvision tests/compat/test_hidden.py

test-recogniser:
	tools/check_recogniser.sh $(or $(PYTHONS),$(PYTHON))

lint: $(MAIN)/.built $(MAIN)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP) benchmarks/*/*.c

format: $(MAIN)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP) benchmarks/*/*.c

packages:
	tools/check_packages.sh $(or $(PYTHONS),$(PYTHON))

clean:
	rm -rf build $(MAIN) $(LEGACY) $(VISION) $(PEERS) $(LEGACY_PEERS)

include tools/environments.mk tools/benchmarks.mk tools/sanitizers.mk
