# `make test-network` runs real, large clients in a guest. It is too slow for `make test`.

CLIENT_IMAGES ?= /var/cache/berth/client-images

.PHONY: test-network

test-network:
	@$(MAKE) --no-print-directory setup
	@$(AS_ROOT) tests/e2e/gateway/clients/build.sh $(CLIENT_IMAGES) $(VENV)/bin/pip
	$(AS_ROOT) env CLIENT_IMAGES=$(CLIENT_IMAGES) $(VENV)/bin/python -B -m pytest --bin-dir=$(abspath $(BIN)) \
		--time-scale=3 tests/e2e/gateway/test_network_clients.py $(PYTEST_ARGS)
