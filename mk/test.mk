# Unit tests, fuzzers and end-to-end tests: see docs/testing.md.

VENV ?= /var/cache/berth/venv
PYTEST_ARGS ?=
E2E ?= test-e2e
FUZZ_SECONDS ?= 600
FUZZ_ARGS ?= -max_total_time=$(FUZZ_SECONDS)

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests/unit -name 'test_*.c' 2>/dev/null)))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))

$(UNIT_TESTS): $(BUILD)/%: $(SANITIZED)/%.o \
		$$(addprefix $(SANITIZED)/,$$(addsuffix .o,$$(basename $$(call helpers_of,$$*.c)))) \
		$$(call archives_of,$(SANITIZED),$$*.c)
	$(call link_test,$(CC),$*.c) -lcmocka

$(FUZZERS:%=$(BUILD)/tests/fuzz/replay_%): $(BUILD)/tests/fuzz/replay_%: $(SANITIZED)/tests/fuzz/fuzz_%.o \
		$(SANITIZED)/tests/fuzz/replay.o $$(call archives_of,$(SANITIZED),tests/fuzz/fuzz_$$*.c)
	$(call link_test,$(CC),tests/fuzz/fuzz_$*.c)

$(FUZZERS:%=$(BUILD)/tests/fuzz/fuzz_%): $(BUILD)/tests/fuzz/fuzz_%: $(FUZZED)/tests/fuzz/fuzz_%.o \
		$$(call archives_of,$(FUZZED),tests/fuzz/fuzz_$$*.c)
	$(call link_test,$(FUZZ_CC) -fsanitize=fuzzer,tests/fuzz/fuzz_$*.c)

.PHONY: test test-programs test-unit test-seeds test-e2e test-long test-slow fuzz $(FUZZERS:%=replay-%) $(FUZZERS:%=fuzz-%)

JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

test:
	@$(MAKE) --no-print-directory setup SETUP_BUILDS=test-programs
	@$(MAKE) --no-print-directory test-unit
	@$(MAKE) --no-print-directory test-seeds
	@$(MAKE) --no-print-directory $(E2E)

test-programs: all $(if $(filter test-asan,$(E2E)),sanitized-programs) $(UNIT_TESTS) $(FUZZERS:%=$(BUILD)/tests/fuzz/replay_%)

# They mostly wait, so four run at once.
test-unit: $(UNIT_TESTS)
	@$(MAKE) --no-print-directory --keep-going --output-sync $(if $(JOBS),-j4) $(UNIT_TESTS:%=%.run)

# Some need root, for namespaces and mounts.
.PHONY: $(UNIT_TESTS:%=%.run)
$(UNIT_TESTS:%=%.run): %.run: %
	@$(AS_ROOT) timeout 300 $<

test-seeds: $(FUZZERS:%=replay-%)

$(FUZZERS:%=replay-%): replay-%: $(BUILD)/tests/fuzz/replay_%
	@timeout 300 $< tests/fuzz/seeds/$*/*

PYTEST = $(AS_ROOT) $(VENV)/bin/python -B -m pytest --bin-dir=$(abspath $(BIN))

# Each process has a network namespace and stacks of its own, and takes whole files. PYTEST_ARGS=-n0 makes it one.
SIDE_BY_SIDE := --numprocesses=auto --maxprocesses=4 --dist=loadfile
EVERYDAY := 'not slow and not long'

test-e2e: all
	$(PYTEST) $(SIDE_BY_SIDE) -m $(EVERYDAY) $(PYTEST_ARGS)

test-long: all
	$(PYTEST) $(SIDE_BY_SIDE) -m '(long or plain) and not slow' $(PYTEST_ARGS)

test-slow: all
	$(PYTEST) $(SIDE_BY_SIDE) -m slow $(PYTEST_ARGS)

fuzz: $(FUZZERS:%=fuzz-%)

# New inputs gather in the corpus; an input that fails is written beside it.
$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/tests/fuzz/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	@echo "  FUZZ  $* $(FUZZ_ARGS)"
	@$< $(FUZZ_ARGS) -timeout=30 -artifact_prefix=$(BUILD)/corpus/$*- \
		$(BUILD)/corpus/$* tests/fuzz/seeds/$* 2>$(BUILD)/corpus/$*.log || { tail -n 80 $(BUILD)/corpus/$*.log; exit 1; }
	@tail -n 1 $(BUILD)/corpus/$*.log
