# From a bare host to a running Berth. Each step does nothing, and needs no network, when it has been done before.

.PHONY: setup setup-images setup-python setup-node setup-servers setup-nats run

SETUP_BUILDS ?= all
FLEET_NATS := /var/cache/berth/nats

# The images take minutes and one core at most, so they start first, and all else goes on beside them.
setup:
	@deploy/packages.sh --tests
	@$(MAKE) --no-print-directory --silent $(if $(JOBS),-j$$(($$(nproc) + 1))) \
		setup-images setup-python setup-node setup-servers $(SETUP_BUILDS)

setup-images:
	@deploy/images/build.sh code-interpreter

setup-python:
	@deploy/venv.sh $(VENV) tests/requirements.txt

setup-node:
	@deploy/node.sh /var/cache/berth/node tests/e2e/api/e2b/js

# An S3 server and a key service, for the tests of a fleet.
setup-servers:
	@deploy/conda.sh /var/cache/berth/servers seaweedfs=4.18 vault=1.21.4

# The bus of a fleet's tests. It takes a minute of CPU, so `setup` leaves it out.
setup-nats:
	@deploy/nats.sh $(FLEET_NATS)

run:
	@deploy/preflight.sh
	@deploy/packages.sh
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@deploy/images/build.sh
	@deploy/tour.sh $(BIN)/berth
