# The native paths under gcc's sanitizers. Each build has an environment that borrows the main
# one's packages, so that the tests' subprocesses load the same build.
.PHONY: sanitize sanitize-address sanitize-thread

sanitize: sanitize-address sanitize-thread

SITE = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
# Python is not instrumented, so the runtime has to be loaded first, and with it the C++ library
# whose exceptions it intercepts.
PRELOAD = LD_PRELOAD="$$($(CXX) -print-file-name=$(1)) $$($(CXX) -print-file-name=libstdc++.so)"
# Reports go to files, since pytest's capture would lose them when the process is stopped.
REPORTS = log_path=$(abspath $(<D))/report
SANITIZED_TESTS = $(<D)/bin/python -m pytest --hypothesis-profile=brief -m "not uninstrumented" \
	-k "$(foreach name,$(REPETITIVE),not $(name) and) test_" $(foreach name,$(1),tests/*/test_$(name).py) \
	|| { cat $(<D)/report.*; rm -f $(<D)/report.*; false; }

# Python frees little at exit, so leaks are left to tests/robustness/test_process_faults.py.
sanitize-address: build/address/.built
	ASAN_OPTIONS=$(REPORTS):detect_leaks=0:allocator_may_return_null=1:malloc_context_size=3 \
	UBSAN_OPTIONS=$(REPORTS):print_stacktrace=1 \
	$(call PRELOAD,libasan.so) $(call SANITIZED_TESTS,$(ADDRESS_TESTS))

# ThreadSanitizer cannot place its shadow memory in a widely randomised address space.
sanitize-thread: build/thread/.built
	TSAN_OPTIONS=$(REPORTS):halt_on_error=1:suppressions=$(abspath tools/thread_sanitizer.supp) \
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
	setarch -R env $(call PRELOAD,libtsan.so) $(call SANITIZED_TESTS,$(THREAD_TESTS))

ADDRESS_TESTS := blocks buckets budget cast changed_files chunks collate crop data_loader_passes deepks \
	dense epochs every_plan golden_batches graphs hostile_input image_resizing image_shards image_sources \
	images lanes megatron mix packed parser_fuzz pool process_faults ragged ragged_options saved_images \
	shapes shared_pool sparse speech tensors windows
THREAD_TESTS := chunks deepks_threads epochs every_plan graphs image_threads images planning pool \
	process_faults ragged shared_pool threads
# These take long, on native paths that other tests take too.
REPETITIVE := each_value_of_a_manifest resume_at_every_step the_same_stream torch_gets
sanitize-thread: REPETITIVE += a_jpeg_crop a_signal every_real

build/address/.built: SANITIZERS := address,undefined
build/thread/.built: SANITIZERS := thread
build/address/.built build/thread/.built: $(MAIN)/.dev $(NATIVE_SOURCES) $(PYTHON_SOURCES)
	$(BIN)/python -m venv --clear --without-pip $(@D)
	echo $(call SITE,$(MAIN)) > $(call SITE,$(@D))/main.pth
	$(BIN)/pip install $(PIP_BUILD) --config-settings=build-dir=$(@D)-objects \
		--config-settings=cmake.build-type=Sanitized --config-settings=install.strip=false \
		$(DEFINE)SANITIZE=$(SANITIZERS) --target $(call SITE,$(@D)) .
	@touch $@
