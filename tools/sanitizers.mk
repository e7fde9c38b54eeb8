# The native paths under gcc's sanitizers. Each build has an environment that borrows the main
# one's packages, so that the tests' subprocesses load the same build.
.PHONY: sanitize sanitize-address sanitize-thread

sanitize: sanitize-address sanitize-thread

SITE = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
# Python is not instrumented, so the runtime has to be loaded first, and with it the C++ library
# whose exceptions it intercepts.
PRELOAD = LD_PRELOAD="$$($(CXX) -print-file-name=$(1)) $$($(CXX) -print-file-name=libstdc++.so)"
# A report goes to the real stderr, which pytest must leave alone.
SANITIZED_TESTS = -m pytest --capture=sys --hypothesis-profile=brief -m "not uninstrumented" \
	$(patsubst %,tests/test_%.py,$(1))

# Python frees little at exit, so leaks are left to tests/test_faults.py.
sanitize-address: build/address/.built
	$(call PRELOAD,libasan.so) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=3 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	build/address/bin/python $(call SANITIZED_TESTS,$(ADDRESS_TESTS))

# ThreadSanitizer cannot place its shadow memory in a widely randomised address space.
sanitize-thread: build/thread/.built
	TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
	setarch -R env $(call PRELOAD,libtsan.so) \
	build/thread/bin/python $(call SANITIZED_TESTS,$(THREAD_TESTS))

ADDRESS_TESTS := arrays bad_input blocks buckets data_loader deepks epochs every_plan faults graphs \
	hostile_input images lanes packed parser_fuzz permutation pinned pool ragged row_plans speech \
	storage tensors
THREAD_TESTS := arrays epochs every_plan faults graphs images pool ragged threads

build/address/.built: SANITIZERS := address,undefined
build/thread/.built: SANITIZERS := thread
build/address/.built build/thread/.built: $(MAIN)/.dev $(NATIVE_SOURCES) $(PYTHON_SOURCES)
	$(BIN)/python -m venv --clear --without-pip $(@D)
	echo $(call SITE,$(MAIN)) > $(call SITE,$(@D))/main.pth
	$(BIN)/pip install $(PIP_BUILD) --config-settings=build-dir=$(@D)-objects \
		--config-settings=cmake.build-type=Sanitized --config-settings=install.strip=false \
		$(DEFINE)SANITIZE=$(SANITIZERS) --target $(call SITE,$(@D)) .
	@touch $@
