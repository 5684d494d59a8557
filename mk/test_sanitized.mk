# The end-to-end tests on programs that are built with sanitizers: see docs/testing.md.

# The static ones run in guests, where no sanitizer's runtime is.
HOST_PROGRAMS := $(filter-out $(STATIC_PROGRAMS),$(PROGRAMS))
PLAIN_BIN ?= $(BIN)
SANITIZED_BIN := $(SANITIZED)/bin
TSAN_BUILD := $(BUILD)/tsan

$(HOST_PROGRAMS:%=$(SANITIZED_BIN)/%): $(SANITIZED_BIN)/%: $(SANITIZED)/$$($$*_DIR)/main.o \
		$(SANITIZED)/tests/sanitizers/hooks.o $(SANITIZED)/%.a $(SANITIZED)/lib.a
	$(call link_test,$(CC) -Xlinker --wrap=service_exit,$($*_DIR)/main.c)

$(STATIC_PROGRAMS:%=$(SANITIZED_BIN)/%): $(SANITIZED_BIN)/%: $(PLAIN_BIN)/%
	@install -D $< $@

.PHONY: sanitized-programs tsan-programs test-asan test-hostile test-tsan

sanitized-programs: $(PROGRAMS:%=$(SANITIZED_BIN)/%)

tsan-programs: $(STATIC_PROGRAMS:%=$(BIN)/%)
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(TSAN_BUILD) PLAIN_BIN=$(BIN) SANITIZE=thread sanitized-programs

test-asan: sanitized-programs
	$(PYTEST) --bin-dir=$(abspath $(SANITIZED_BIN)) --time-scale=2 $(SIDE_BY_SIDE) -m $(EVERYDAY) $(PYTEST_ARGS)

HOSTILE := $(addprefix tests/e2e/,vmm-worker/test_rogue_guest.py api/test_unruly_clients.py api/test_api_generated.py)

test-hostile:
	@$(MAKE) --no-print-directory test-asan PYTEST_ARGS="-m 'long and not slow' $(HOSTILE) $(PYTEST_ARGS)"

test-tsan: tsan-programs
	$(PYTEST) --bin-dir=$(abspath $(TSAN_BUILD)/sanitized/bin) --time-scale=3 $(SIDE_BY_SIDE) -m $(EVERYDAY) \
		$(PYTEST_ARGS)
