# Every target sets up what it needs, in virtual environments of its own.
PYTHON ?= python3
MAIN := .venv
LEGACY := .venv-mxnet
PEERS := .venv-peers
BIN := $(abspath $(MAIN))/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')
PYTHON_SOURCES := $(shell find python -name '*.py')
BUILD := --quiet --no-build-isolation --no-deps --config-settings=build-dir=build/$(MAIN)
JPEG := --config-settings=cmake.define.BATCHLOOM_JPEG

.PHONY: demo test bench report lint format clean

demo: $(MAIN)/.built
	$(BIN)/batchloom bench

# The second run has MXNet, the oldest NumPy, no torch, and a wheel built without libjpeg-turbo.
test: $(MAIN)/.built $(MAIN)/.dev $(LEGACY)/.built
	$(BIN)/pytest
	@test -e $(LEGACY)/.mxnet || { \
		echo "MXNet 1.9.1 has no wheel that fits this platform or Python; skipping its tests."; \
		test -z "$$BATCHLOOM_REQUIRE_MXNET"; }
	BATCHLOOM_EXPECT_JPEG=Pillow $(LEGACY)/bin/pytest tests/with_mxnet \
		tests/test_images.py tests/test_package.py tests/test_pinned.py tests/test_speech.py \
		tests/test_storage.py

# A missed target fails its benchmark, but not the rest of the run.
bench: $(PEERS)/.built $(LEGACY)/.built
	mkdir -p build/bench
	$(LEGACY)/bin/pip install --quiet pytest-benchmark $$(grep ^torch requirements/build.txt)
	-$(LEGACY)/bin/pytest benchmarks/bench_mxnet.py --benchmark-json=build/bench/mxnet.json
	$(PEERS)/bin/pytest benchmarks --benchmark-json=build/bench/peers.json

report: $(PEERS)/.built
	$(PEERS)/bin/python benchmarks/report.py build/bench/*.json

lint: $(MAIN)/.built $(MAIN)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/cmake -S . -B build/werror -G Ninja -DCMAKE_BUILD_TYPE=Release -DBATCHLOOM_WERROR=ON \
		-DPython_EXECUTABLE=$(BIN)/python -Dpybind11_DIR="$$($(BIN)/pybind11-config --cmakedir)"
	$(BIN)/cmake --build build/werror

format: $(MAIN)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf build $(MAIN) $(LEGACY) $(PEERS)

$(MAIN)/.base: requirements/build.txt
$(LEGACY)/.base: requirements/legacy.txt
$(PEERS)/.base: requirements/peers.txt
$(MAIN)/.base $(LEGACY)/.base $(PEERS)/.base:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $^
	@touch $@

$(MAIN)/.dev: requirements/dev.txt $(MAIN)/.base
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(MAIN)/.built: $(MAIN)/.base pyproject.toml CMakeLists.txt $(CPP)
	$(BIN)/pip install $(BUILD) $(JPEG)=ON --editable .
	@touch $@

# These reuse the main build's object files.
$(LEGACY)/.built: WITH_JPEG := OFF
$(PEERS)/.built: WITH_JPEG := ON
$(LEGACY)/.built $(PEERS)/.built: %/.built: %/.base $(MAIN)/.built $(PYTHON_SOURCES)
	rm -rf build/wheel
	$(BIN)/pip wheel $(BUILD) $(JPEG)=$(WITH_JPEG) --wheel-dir build/wheel .
	$*/bin/pip install --quiet --no-deps --force-reinstall build/wheel/*.whl
	if [ $* = $(LEGACY) ]; then \
		wheel=$$(ls build/wheel/*.whl); \
		$*/bin/pip install --quiet --only-binary=mxnet,numpy "$$wheel[mxnet,kaldi]" scipy && \
			touch $*/.mxnet || $*/bin/pip install --quiet "$$wheel"; \
	fi
	@touch $@
