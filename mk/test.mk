# Unit tests, fuzzers and end-to-end tests: see docs/testing.md.

VENV ?= /var/cache/berth/venv
FUZZ_CC ?= $(filter ccache,$(CC)) clang
FUZZ_SECONDS ?= 10
FUZZ_ARGS ?= -max_total_time=$(FUZZ_SECONDS)
PYTEST_ARGS ?=

# Not position independent, because older sanitizer runtimes crash under the address randomisation of newer kernels.
SANITIZERS := -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all -no-pie
SANITIZED_CFLAGS = $(BERTH_CPPFLAGS) $(WARNINGS) -pthread $(CPPFLAGS) $(filter-out -no-pie,$(SANITIZERS))
SANITIZED := $(BUILD)/sanitized
FUZZED := $(BUILD)/fuzzed

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests/unit -name 'test_*.c' 2>/dev/null)))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))

# A test links the programs whose directory holds it or whose headers it includes, and the helpers that lie beside it.
programs_of = $(foreach p,$(PROGRAMS),$(if $(filter tests/unit/$($(p)_DIR)/% $($(p)_DIR)/%, \
	$(1) $(shell sed -n 's/^.include "\(.*\)".*/\1/p' $(1))),$(p)))
archives_of = $(foreach p,$(call programs_of,$(2)) lib,$(1)/$(p).a)
libraries_of = $(filter-out -static,$(foreach p,$(call programs_of,$(1)),$($(p)_LIBS))) $(LIB_LIBS)
helpers_of = $(filter-out $(dir $(1))test_%,$(wildcard $(dir $(1))*.c))
members_of = $(patsubst %.c,$(1)/%.o,$(filter-out %/main.c,$(call sources_in,$($(2)_DIR))))
lib_DIR := lib

# The tree $(1) holds everything again, compiled by $(2).
define instrumented_tree
$(1)/%.o: %.c | $$(PROTO_SOURCES)
	@mkdir -p $$(@D)
	@echo "  CC    $$< ($(notdir $(1)))"
	@$(2) $$(SANITIZED_CFLAGS) -MD -MP -c -o $$@ $$<

$(1)/lib.a: $$(PROTO_SOURCES:.c=.o)
$(foreach p,$(PROGRAMS) lib,$(1)/$(p).a): $(1)/%.a: $$$$(call members_of,$(1),$$$$*)
	@mkdir -p $$(@D)
	@rm -f $$@
	@$$(AR) rcs $$@ $$^

-include $$(shell find $(1) -name '*.d' 2>/dev/null)
endef

# Optimising the first would take longer than its tests do.
$(eval $(call instrumented_tree,$(SANITIZED),$$(CC) -O0))
$(eval $(call instrumented_tree,$(FUZZED),$$(FUZZ_CC) -O1 -fsanitize=fuzzer-no-link))

# Links the prerequisites with the compiler $(1) and the libraries that the source $(2) needs.
define link_test
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(1) -pthread $(SANITIZERS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call libraries_of,$(2))
endef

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
	@$(MAKE) --no-print-directory test-e2e

test-programs: all $(UNIT_TESTS) $(FUZZERS:%=$(BUILD)/tests/fuzz/replay_%)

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

test-e2e: all
	$(PYTEST) $(SIDE_BY_SIDE) -m 'not slow and not long' $(PYTEST_ARGS)

test-long: all
	$(PYTEST) $(SIDE_BY_SIDE) -m 'long and not slow' $(PYTEST_ARGS)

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
