# `make test-fleet` runs the tests of a pool of hosts, one after another on one fleet: see docs/fleet.md.

.PHONY: test-fleet test-fleet-slow test-fleet-bus

test-fleet test-fleet-slow:
	@$(MAKE) --no-print-directory setup setup-nats
	$(if $(filter %-slow,$@),,@$(MAKE) --no-print-directory $(JOBS) test-fleet-bus)
	$(PYTEST) tests/e2e/fleet -m '$(if $(filter %-slow,$@),,not )slow' $(PYTEST_ARGS)

# The unit tests of the bus again, on the nats-server that a cluster needs.
test-fleet-bus: $(BUILD)/tests/unit/lib/test_bus $(BUILD)/tests/unit/lib/test_bus_cluster
	@if [ -x $(FLEET_NATS)/nats-server ]; then \
		for test in $^; do $(AS_ROOT) env "PATH=$(FLEET_NATS):$$PATH" timeout 300 $$test || exit; done; \
	else echo "Skipping the bus's tests on a newer nats-server: \`make setup-nats\` has built none"; fi

# For the row `scale` of `make bench`.
SIMULATED_WORKERS := $(BUILD)/tests/scale/simulated-workers

bench: $(SIMULATED_WORKERS)

$(SIMULATED_WORKERS): $(call objects_of,tests/scale/simulated_workers.c) $(LIB)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(BERTH_LDFLAGS) -o $@ $^ $(LIB_LIBS)
