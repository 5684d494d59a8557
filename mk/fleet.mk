# `make test-fleet` runs the tests of a pool of hosts, one after another on one fleet: see docs/fleet.md.

.PHONY: test-fleet test-fleet-slow

test-fleet test-fleet-slow:
	@$(MAKE) --no-print-directory setup setup-nats
	$(PYTEST) tests/e2e/fleet -m '$(if $(filter %-slow,$@),,not )slow' $(PYTEST_ARGS)

# For the row `scale` of `make bench`.
SIMULATED_WORKERS := $(BUILD)/tests/scale/simulated-workers

bench: $(SIMULATED_WORKERS)

$(SIMULATED_WORKERS): $(call objects_of,tests/scale/simulated_workers.c) $(LIB)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(BERTH_LDFLAGS) -o $@ $^ $(LIB_LIBS)
