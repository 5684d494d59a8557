# `make soak` looks for leaks over thousands of lifecycles. SOAK_ARGS changes the run: see docs/reliability.md.

SOAK_ARGS ?=

.PHONY: soak

soak: all
	@$(AS_ROOT) env PYTHONPATH=tests/e2e $(VENV)/bin/python -B -m soak --bin-dir=$(abspath $(BIN)) \
		--out=$(abspath $(BUILD))/soak $(SOAK_ARGS)
