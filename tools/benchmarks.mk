# The benchmarks, and the part of them that guards CI. docs/performance.md has the method.
.PHONY: bench bench-plain bench-scaled report gate gate-counts gate-times baseline

RESULTS := build/bench
MXNET_WORKLOADS := benchmarks/workloads/bench_mxnet.py

bench: bench-plain bench-scaled

# A missed target fails its benchmark, but does not stop the others.
bench-plain: OPTIONS :=
bench-scaled: OPTIONS := --scale 10 -m "not unscaled"
bench-plain bench-scaled: bench-%: $(PEERS)/.built $(LEGACY_PEERS)/.built
	mkdir -p $(RESULTS)
	-$(LEGACY_PEERS)/bin/pytest $(MXNET_WORKLOADS) $(OPTIONS) --benchmark-json=$(RESULTS)/$*-mxnet.json
	-$(PEERS)/bin/pytest benchmarks $(OPTIONS) --benchmark-json=$(RESULTS)/$*.json

report: $(PEERS)/.built
	PYTHONPATH=benchmarks $(PEERS)/bin/python -m reporting.update_docs $(RESULTS)/*.json

gate: gate-counts
	$(MAKE) gate-times

gate-times: $(MAIN)/.built $(MAIN)/.dev $(LEGACY)/.built
	$(BIN)/pytest benchmarks -m gate --gate
	$(LEGACY)/bin/pytest $(MXNET_WORKLOADS) -m gate --gate

CALLGRIND := build/callgrind
COUNTED := PYTHONHASHSEED=0 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	valgrind --quiet --tool=callgrind --instr-atstart=no \
	--callgrind-out-file=$(CALLGRIND)/callgrind.out

baseline: OPTIONS := --update-baseline
gate-counts baseline: $(MAIN)/.built $(MAIN)/.dev $(LEGACY)/.built $(CALLGRIND)/callgrind.so
	rm -f $(CALLGRIND)/callgrind.out*
	$(COUNTED) $(BIN)/python -m pytest benchmarks -m gate --count --callgrind=$(CALLGRIND) $(OPTIONS)
	$(LEGACY)/bin/pytest $(MXNET_WORKLOADS) -m gate --count $(OPTIONS)

$(CALLGRIND)/callgrind.so: benchmarks/harness/callgrind.c
	mkdir -p $(@D)
	$(CC) -shared -fPIC -o $@ $<
