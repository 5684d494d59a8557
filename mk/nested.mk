# The end-to-end tests on the drivers that need KVM: see docs/drivers.md.

.PHONY: test-kvm test-firecracker firecracker-programs

# Where the CPU cannot virtualise, the tests that are marked for it run in an emulated machine that can.
OUTER_VM = $(if $(shell grep -m1 -wE 'vmx|svm' /proc/cpuinfo),,tests/nested/outer-vm.sh)
# Every import is slow there, so only their files are collected.
NESTED_ONLY = --time-scale=5 -m nested --verbose --disable-plugin-autoload -p timeout \
	-o testpaths='$(shell grep -rl --include='*.py' mark.nested tests/e2e | sort)'
PYTEST_ON_KVM = $(OUTER_VM) $(VENV)/bin/python -B -m pytest --bin-dir=$(abspath $(BIN)) \
	$(if $(OUTER_VM),$(NESTED_ONLY))
FIRECRACKER_SETTINGS = BERTH_WORKER_FIRECRACKER=$(abspath $(FIRECRACKER_DIR))/firecracker \
	BERTH_WORKER_JAILER=$(abspath $(FIRECRACKER_DIR))/jailer

test-kvm: setup
	$(AS_ROOT) $(PYTEST_ON_KVM) --driver=qemu-kvm $(PYTEST_ARGS)

test-firecracker: firecracker-programs setup
	$(AS_ROOT) env $(FIRECRACKER_SETTINGS) $(PYTEST_ON_KVM) --driver=firecracker $(PYTEST_ARGS)

firecracker-programs:
	@[ -n "$(FIRECRACKER_DIR)" ] && [ -x "$(FIRECRACKER_DIR)/firecracker" ] && [ -x "$(FIRECRACKER_DIR)/jailer" ] || \
	{ echo "error: set FIRECRACKER_DIR to the directory that holds firecracker and jailer (see docs/drivers.md)" >&2; exit 1; }
