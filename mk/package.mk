# `make deb` builds the Debian packages. `make test-packages` installs and runs them: see docs/operations.md.

.PHONY: deb test-packages

deb:
	@deploy/packages.sh --deb
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@deploy/images/build.sh
	@deploy/debian/build.sh $(BIN) $(BUILD)/deb

test-packages: deb
	@$(MAKE) --no-print-directory setup
	@deploy/packages.sh --containers
	@$(AS_ROOT) tests/e2e/packages/build.sh $(BUILD)/deb
	$(PYTEST) tests/e2e/packages $(PYTEST_ARGS)
