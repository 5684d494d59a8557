# `make bench` measures Berth against its floors. BENCH_ARGS picks rows: see docs/benchmarks.md.

BENCH_ARGS ?=
BENCH_RESULTS ?= $(BUILD)/bench.jsonl
FLOOR := $(BUILD)/tests/bench/floor

$(FLOOR): $(call objects_of,$(call sources_in,tests/bench \
		$(addprefix $(berth-vmm-worker_DIR)/,channel driver host machine storage template settings.c \
		snapshot/tiers.c))) $(LIB)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(BERTH_LDFLAGS) -o $@ $^ $(berth-vmm-worker_LIBS)

.PHONY: bench bench-report

bench: all $(FLOOR)
	@deploy/packages.sh --bench
	@$(AS_ROOT) env PYTHONPATH=tests/e2e $(VENV)/bin/python -B tests/bench/bench.py \
		--bin-dir=$(abspath $(BIN)) --floor=$(abspath $(FLOOR)) --results=$(BENCH_RESULTS) $(BENCH_ARGS)

bench-report:
	@python3 -B tests/bench/report.py --plot=docs/performance.svg --page=docs/performance.md $(BENCH_RESULTS)
