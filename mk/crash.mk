# The crash matrix and the power cut: see docs/reliability.md.

.PHONY: crash-programs test-crash test-crash-fleet test-power-cut

POWER_CUTS ?= 3

# The programs again, from the same objects, with fault points that the linker puts around some of their calls.
CRASH := $(BUILD)/crash
CRASH_BUS_PROGRAMS := berth-api berth-scheduler
CRASH_PLAIN_PROGRAMS := $(filter-out berth-vmm-worker $(CRASH_BUS_PROGRAMS),$(PROGRAMS))
CRASH_WORKER_OBJECTS := $(call objects_of,$(call sources_in,$(berth-vmm-worker_DIR)))
crash_objects_of = $(call objects_of,$(1:%=tests/e2e/crash/%.c))

# Wraps the functions $(1), and links the libraries of the program $(2).
define link_with_points
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(BERTH_LDFLAGS) -rdynamic $(1:%=-Wl,--wrap=%) -o $@ $(filter %.o,$^) $(LIB) $($(2)_LIBS)
endef

crash-programs: $(PROGRAMS:%=$(CRASH)/%) $(CRASH)/table.json

$(CRASH)/berth-vmm-worker: $(CRASH_WORKER_OBJECTS) $(call crash_objects_of,point worker_points refusal) $(LIB)
	$(call link_with_points,steps_run standing_settle btrfs_util_delete_subvolume,berth-vmm-worker)

$(CRASH_BUS_PROGRAMS:%=$(CRASH)/%): $(CRASH)/%: $$(call objects_of,$$(call sources_in,$$($$*_DIR))) \
		$(call crash_objects_of,point bus_points) $(LIB)
	$(call link_with_points,bus_call bucket_put bucket_swap,$*)

# Not symbolic links: a program looks for the others beside its own file.
$(CRASH_PLAIN_PROGRAMS:%=$(CRASH)/%): $(CRASH)/%: $(BIN)/%
	@mkdir -p $(@D)
	@ln -f $< $@

$(CRASH)/print-table: $(filter-out %/main.o,$(CRASH_WORKER_OBJECTS)) $(call crash_objects_of,print_table) $(LIB)
	$(call link_with_points,,berth-vmm-worker)

# Every array named lifecycle_*, but for the table, is a list of steps.
$(CRASH)/table.json: $(CRASH)/print-table
	@$< $$(nm $< | awk '$$2 ~ /^[DR]$$/ && $$3 ~ /^lifecycle_/ && $$3 !~ /^lifecycle_table/ { print $$3 }') >$@

test-long test-slow test-fleet-slow: crash-programs

test-crash: crash-programs
	@$(MAKE) --no-print-directory setup
	$(PYTEST) tests/e2e/crash $(PYTEST_ARGS)

test-crash-fleet: crash-programs
	@$(MAKE) --no-print-directory setup
	$(PYTEST) tests/e2e/fleet/test_crashes.py $(PYTEST_ARGS)

test-power-cut: setup
	$(AS_ROOT) $(VENV)/bin/python -B tests/nested/power_cut.py $(abspath $(BIN)) $(POWER_CUTS)
