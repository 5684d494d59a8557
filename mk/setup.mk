# From a bare host to a running Berth. Each step does nothing, and needs no network, when it has been done before.

.PHONY: setup run

setup:
	@deploy/packages.sh --tests
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@deploy/images/build.sh
	@deploy/venv.sh $(VENV) tests/requirements.txt

run:
	@deploy/preflight.sh
	@deploy/packages.sh
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@deploy/images/build.sh
	@deploy/tour.sh $(BIN)/berth
