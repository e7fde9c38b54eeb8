# The virtual environments. A stamp file in each says how far it has been set up.
WERROR ?= OFF
MAIN_BUILD := $(PIP_BUILD) --config-settings=build-dir=build/$(MAIN) $(DEFINE)WERROR=$(WERROR)

WITH_JPEG := $(VISION) $(OLDEST_TORCH) $(OLDEST_HUGGING_FACE) $(OLDEST_TRAINERS) $(PEERS)
ENVIRONMENTS := $(MAIN) $(WITH_JPEG) $(LEGACY) $(LEGACY_PEERS)

$(MAIN)/.base: requirements/build.txt
$(LEGACY)/.base: requirements/legacy.txt
$(VISION)/.base: requirements/vision.txt
$(OLDEST_TORCH)/.base: requirements/oldest-torch.txt
$(OLDEST_HUGGING_FACE)/.base: requirements/oldest-hugging-face.txt
$(OLDEST_TRAINERS)/.base: requirements/oldest-trainers.txt
$(PEERS)/.base: requirements/peers.txt
$(LEGACY_PEERS)/.base: requirements/legacy-peers.txt
$(addsuffix /.base,$(ENVIRONMENTS)):
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $^
	@touch $@

$(MAIN)/.dev: requirements/dev.txt $(MAIN)/.base
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(MAIN)/.built: $(MAIN)/.base $(NATIVE_SOURCES)
	$(BIN)/pip install $(MAIN_BUILD) $(DEFINE)JPEG=ON --editable .
	@touch $@

# The wheels reuse the main build's object files, so each waits for the one before.
build/wheel-jpeg-ON/.built: | build/wheel-jpeg-OFF/.built
build/wheel-jpeg-%/.built: $(MAIN)/.built $(PYTHON_SOURCES)
	rm -rf $(@D)
	$(BIN)/pip wheel $(MAIN_BUILD) $(DEFINE)JPEG=$* --wheel-dir $(@D) .
	@touch $@

$(addsuffix /.built,$(WITH_JPEG)): %/.built: build/wheel-jpeg-ON/.built %/.base
	$(@D)/bin/pip install --quiet --no-deps --force-reinstall $(<D)/*.whl
	@touch $@

$(LEGACY)/.built $(LEGACY_PEERS)/.built: %/.built: build/wheel-jpeg-OFF/.built %/.base
	$*/bin/pip install --quiet --no-deps --force-reinstall $(<D)/*.whl
	wheel=$$(ls $(<D)/*.whl); \
	$*/bin/pip install --quiet --only-binary=mxnet,numpy "$$wheel[mxnet,kaldi]" scipy && \
		touch $*/.mxnet || $*/bin/pip install --quiet "$$wheel"
	@touch $@
