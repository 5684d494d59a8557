# `make test-upgrade FROM=<commit>` upgrades a stack that holds data, from that commit's build: see docs/reliability.md.

.PHONY: test-upgrade earlier-build

EARLIER := $(BUILD)/earlier

# The shell reads FROM, so that no name of a commit is taken for a command.
earlier-build:
	@test -n "$$FROM" || { echo "name the commit to upgrade from: make test-upgrade FROM=<commit>" >&2; exit 1; }
	@commit=$$(git rev-parse --quiet --verify --end-of-options "$$FROM^{commit}") || \
		{ echo "FROM=$$FROM is not a commit of this repository" >&2; exit 1; }; \
	test $$commit != $$(git rev-parse HEAD) || \
		{ echo "FROM=$$FROM is HEAD's own commit: name an earlier one" >&2; exit 1; }; \
	test "$$(cat $(EARLIER)/commit 2>/dev/null)" = $$commit || { \
		rm -rf $(EARLIER) && mkdir -p $(EARLIER) && git archive --output=$(EARLIER)/source.tar $$commit && \
		tar -xf $(EARLIER)/source.tar -C $(EARLIER) && rm $(EARLIER)/source.tar && echo $$commit >$(EARLIER)/commit; }
	@$(MAKE) --no-print-directory $(JOBS) -C $(EARLIER) all BUILD=build CC='$(CC)' CFLAGS='$(CFLAGS)'

test-upgrade: earlier-build
	@$(MAKE) --no-print-directory $(JOBS) all
	$(PYTEST) tests/e2e/upgrade --earlier-bin-dir=$(abspath $(EARLIER))/build/bin $(PYTEST_ARGS)
