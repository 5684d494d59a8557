# `make lint` checks every source file and `make format` lays them out. FILES="a.c dir" narrows either.

FILES ?= .
LINT_SOURCES = $(sort $(patsubst ./%,%,$(shell find $(FILES) \( -name .git -o -path ./$(BUILD) -o -name seeds \) \
	-prune -o -type f -print)))
LINT_C = $(filter %.c %.h,$(LINT_SOURCES))
LINT_PYTHON = $(filter %.py,$(LINT_SOURCES))
LINT_TYPED = $(strip $(filter-out tests/%,$(LINT_PYTHON)) $(filter tests/bench/report.py,$(LINT_PYTHON)))
LINT_SHELL = $(filter %.sh %/postinst %/prerm .ci/run,$(LINT_SOURCES))
LINT_CONSOLE = $(filter %.ts $(addprefix $(CONSOLE)/%,.css .html .json),$(LINT_SOURCES))

# Other releases lay some lines out differently, and have other checks.
release_14_of = $(if $(shell command -v $(1)-14),$(1)-14,$(1))
CLANG_FORMAT ?= $(call release_14_of,clang-format)
CLANG_TIDY ?= $(call release_14_of,clang-tidy)

.PHONY: lint format lint-layout lint-python lint-shell lint-console

lint:
	@$(MAKE) --silent --keep-going --output-sync $(JOBS) lint-layout lint-python lint-shell lint-console \
		$(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(LINT_C)))

lint-layout:
	$(if $(LINT_C),@$(CLANG_FORMAT) --dry-run --Werror $(LINT_C))

lint-python:
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff format --quiet --no-cache --diff $(LINT_PYTHON))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff check --quiet --no-cache $(LINT_PYTHON))
	$(if $(LINT_TYPED),@$(VENV)/bin/mypy --no-error-summary $(LINT_TYPED))

lint-shell:
	$(if $(LINT_SHELL),@shellcheck --external-sources $(LINT_SHELL))

lint-console: $(CONSOLE_MODULES)/schemas.d.ts $(CONSOLE_MODULES)/copyright
	$(if $(LINT_CONSOLE),@$(call DENO,fmt) --check $(LINT_CONSOLE))
	$(if $(LINT_CONSOLE),@$(call DENO,lint) $(CONSOLE))
	$(if $(LINT_CONSOLE),@tsc --project $(CONSOLE) --baseUrl $(CONSOLE_MODULES))

# The analyser's default, 225,000 states for each function, doubles the time of the whole run.
ANALYSER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=30000

# A file is checked again only when it or a header changes. Headers are checked through the files that include them.
$(BUILD)/tidy/%.ok: %.c .clang-tidy | $(PROTO_SOURCES) $$(OPENAPI_LITERALS)
	@mkdir -p $(@D)
	@echo "  TIDY  $<"
	@$(CC) $(BERTH_CPPFLAGS) -M -MP -MT $@ -MF $(@:.ok=.d) $<
	@$(CLANG_TIDY) --quiet $< -- $(BERTH_CPPFLAGS) $(WARNINGS) $(ANALYSER_BUDGET) -fno-caret-diagnostics
	@touch $@

-include $(shell find $(BUILD)/tidy -name '*.d' 2>/dev/null)

format:
	$(if $(LINT_C),@$(CLANG_FORMAT) -i $(LINT_C))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff check --quiet --no-cache --fix-only --select I $(LINT_PYTHON))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff format --quiet --no-cache $(LINT_PYTHON))
	$(if $(LINT_CONSOLE),@$(call DENO,fmt) $(LINT_CONSOLE))
