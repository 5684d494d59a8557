# The API's description, built into berth-api as two string literals.

# The distribution's interpreter, since that is the one with its python3-yaml.
SYSTEM_PYTHON ?= /usr/bin/python3
OPENAPI_LITERALS := $(BUILD)/gen/openapi-full.inc $(BUILD)/gen/openapi-stable.inc

$(OPENAPI_LITERALS): $(BUILD)/gen/openapi-%.inc: proto/openapi.yaml mk/openapi.py
	@mkdir -p $(@D)
	@echo "  GEN   $@"
	@$(SYSTEM_PYTHON) mk/openapi.py $* <$< >$@

$(foreach tree,obj sanitized fuzzed,$(BUILD)/$(tree)/services/api/native/openapi.o): $(OPENAPI_LITERALS)
