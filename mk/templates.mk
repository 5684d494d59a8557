# The recipes of the built-in templates, built into berth-api, and the tests of them that are too slow for `make test`.

BUILTIN_LITERAL := $(BUILD)/gen/builtin-templates.inc

$(BUILTIN_LITERAL): $(wildcard deploy/templates/*/*) mk/templates.py
	@mkdir -p $(@D)
	@echo "  GEN   $@"
	@$(SYSTEM_PYTHON) mk/templates.py deploy/templates >$@

$(foreach tree,obj sanitized fuzzed,$(BUILD)/$(tree)/services/api/core/template/builtin.o): $(BUILTIN_LITERAL)
$(BUILD)/tidy/services/api/core/template/builtin.ok: $(BUILTIN_LITERAL)

# It is sent into a guest for each step that needs it.
$(BIN)/berth-unpack: LDFLAGS += -s

.PHONY: templates test-templates

templates:
	@$(MAKE) --no-print-directory setup
	@deploy/images/build.sh $(notdir $(wildcard deploy/templates/*))

test-templates: templates
	$(AS_ROOT) env HEAVY_TEMPLATES=1 $(VENV)/bin/python -B -m pytest --bin-dir=$(abspath $(BIN)) --time-scale=3 \
		tests/e2e/api/template/test_template_heavy.py $(PYTEST_ARGS)
