# Every target sets up what it needs, in virtual environments of its own.
PYTHON ?= python3
MAIN := .venv
LEGACY := .venv-mxnet
VISION := .venv-vision
OLDEST_TORCH := .venv-oldest-torch
OLDEST_HUGGING_FACE := .venv-oldest-hugging-face
OLDEST_TRAINERS := .venv-oldest-trainers
PEERS := .venv-peers
LEGACY_PEERS := .venv-mxnet-peers
BIN := $(abspath $(MAIN))/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.h' -o -name '*.cpp')
NATIVE_SOURCES := pyproject.toml CMakeLists.txt tools/link_jpeg.cmake $(CPP)
PYTHON_SOURCES := $(shell find python -name '*.py')
PIP_BUILD := --quiet --no-build-isolation --no-deps
DEFINE := --config-settings=cmake.define.BATCHLOOM_

.PHONY: demo test test-main test-legacy test-vision test-recogniser packages clean
.PHONY: test-oldest test-oldest-torch test-oldest-hugging-face test-oldest-trainers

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
		$(wildcard $(patsubst %,tests/*/test_%.py,docstrings images package speech storage))

# Not part of `test`, since torchvision brings a torch of several gigabytes.
test-vision: $(VISION)/.built
	$(VISION)/bin/pytest tests/with_torchvision tests/compat/test_hidden.py \
		tests/project/test_readme_table.py

# The old ends of the libraries' ranges. They take gigabytes too, and Python 3.10 or 3.11.
test-oldest: test-oldest-torch test-oldest-hugging-face test-oldest-trainers

# Without test_hostile_torch.py: this torch itself crashes on an index of -2**63.
# This torchvision uses names that this Pillow has deprecated.
test-oldest-torch: $(OLDEST_TORCH)/.built
	$(OLDEST_TORCH)/bin/pytest --hypothesis-profile=brief -W ignore::DeprecationWarning \
		tests/torch_face tests/workers tests/with_torchvision tests/compat \
		$(wildcard $(patsubst %,tests/*/test_%.py,$(USING_TORCH)))
USING_TORCH := cast cli_run devices first_release golden_batches options pin_memory readme_table \
	second_release sparse tensors

test-oldest-hugging-face: $(OLDEST_HUGGING_FACE)/.built
	$(OLDEST_HUGGING_FACE)/bin/pytest tests/hugging_face/test_collators.py \
		tests/hugging_face/test_loss_tokens.py tests/columns/test_arrow_datasets.py

test-oldest-trainers: $(OLDEST_TRAINERS)/.built
	$(OLDEST_TRAINERS)/bin/pytest tests/hugging_face

test-recogniser:
	tools/check_recogniser.sh $(or $(PYTHONS),$(PYTHON))

packages:
	tools/check_packages.sh $(or $(PYTHONS),$(PYTHON))

clean:
	rm -rf build $(ENVIRONMENTS) $(DOCS)

include tools/environments.mk tools/lint.mk tools/docs.mk tools/benchmarks.mk tools/sanitizers.mk
