# The web console, built into berth-api as one page: see docs/console.md.

XTERM ?= /var/cache/berth/xterm
CONSOLE := services/api/console
CONSOLE_BUILD := $(BUILD)/console
CONSOLE_MODULES := $(CONSOLE_BUILD)/modules
CONSOLE_LITERALS := $(BUILD)/gen/console-page.inc $(BUILD)/gen/console-hashes.inc
ESBUILD = NODE_PATH=$(abspath $(CONSOLE_MODULES)) esbuild --bundle --minify --log-level=warning
DENO = DENO_NO_UPDATE_CHECK=1 $(VENV)/bin/deno $(1) --quiet --config $(CONSOLE)/deno.json

$(XTERM)/copyright:
	@deploy/xterm.sh $(XTERM)

$(CONSOLE_MODULES)/copyright: $(XTERM)/copyright
	@mkdir -p $(@D)
	@cp -r $(XTERM)/. $(@D)

$(CONSOLE_BUILD)/console.js: $(shell find $(CONSOLE) -name '*.ts') $(CONSOLE_MODULES)/copyright
	@$(ESBUILD) --target=es2022 --outfile=$@ $(CONSOLE)/main.ts

$(CONSOLE_BUILD)/console.css: $(wildcard $(CONSOLE)/styles/*.css) $(CONSOLE_MODULES)/copyright
	@$(ESBUILD) --outfile=$@ $(CONSOLE)/styles/all.css

$(CONSOLE_LITERALS): $(BUILD)/gen/console-%.inc: $(addprefix $(CONSOLE_BUILD)/console.,js css) $(CONSOLE)/page.html \
		mk/console.py
	@mkdir -p $(@D)
	@echo "  GEN   $@"
	@$(SYSTEM_PYTHON) mk/console.py $* $(CONSOLE_BUILD) >$@

$(foreach tree,obj sanitized fuzzed,$(BUILD)/$(tree)/$(CONSOLE)/console.o): $(CONSOLE_LITERALS)
$(BUILD)/tidy/$(CONSOLE)/console.ok: $(CONSOLE_LITERALS)

# Only `make lint` needs these: esbuild drops the imports of types unread.
$(CONSOLE_MODULES)/schemas.d.ts: proto/openapi.yaml mk/console_types.py
	@mkdir -p $(@D)
	@$(SYSTEM_PYTHON) mk/console_types.py <$< >$@

.PHONY: test-console-logic setup-console-tests

test-unit: test-console-logic

test-console-logic: setup-python
	@$(call DENO,test) --no-check --no-lock --no-remote tests/unit/$(CONSOLE)/*.ts

test-long: setup-console-tests

setup-console-tests: $$(SIMULATED_WORKERS)
	@deploy/packages.sh --browser
