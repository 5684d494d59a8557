# From a bare host to a running Berth. Each step does nothing, and needs no network, when it has been done before.

.PHONY: setup setup-images setup-python setup-node setup-servers run

setup:
	@deploy/packages.sh --tests
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@$(MAKE) --no-print-directory --silent -j4 setup-images setup-python setup-node setup-servers

# These mostly wait for downloads, so they run side by side.
setup-images:
	@deploy/images/build.sh code-interpreter

setup-python:
	@deploy/venv.sh $(VENV) tests/requirements.txt

setup-node:
	@deploy/node.sh /var/cache/berth/node tests/e2e/e2b_js

# An S3 server and a key service, for the tests of a fleet.
setup-servers:
	@deploy/conda.sh /var/cache/berth/servers seaweedfs=4.18 vault=1.21.4

run:
	@deploy/preflight.sh
	@deploy/packages.sh
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@deploy/images/build.sh
	@deploy/tour.sh $(BIN)/berth
