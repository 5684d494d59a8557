"""Memory that a guest frees goes back to the host."""

import re
from pathlib import Path

import pytest
from harness import wait_until

FREED_MIB = 128


def private_mib(stack):
    (vmm,) = stack.footprint.vms()
    return int(re.search(r"^RssAnon:\s*(\d+)", Path(f"/proc/{vmm.pid}/status").read_text(), re.M)[1]) / 1024


@pytest.mark.long
def test_freed_memory_goes_back_and_the_rest_survives_a_suspend(make_stack):
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_DEFAULT_MEMORY_MIB": "512"})
    with stack.api.create() as sandbox:
        if not sandbox.sh("ls /sys/bus/virtio/drivers/virtio_balloon").count("virtio"):
            (vmm,) = stack.footprint.vms()
            assert b"virtio-balloon" not in Path(f"/proc/{vmm.pid}/cmdline").read_bytes()
            pytest.skip("only QEMU before 8.2 can drop a guest's pages")
        sandbox.sh(f"head -c {FREED_MIB}M /dev/zero >/dev/shm/freed; head -c 1M /dev/urandom >/dev/shm/kept")
        digest, full_mib = sandbox.sh("md5sum /dev/shm/kept"), private_mib(stack)

        sandbox.sh("rm /dev/shm/freed")
        wait_until(lambda: private_mib(stack) < full_mib - FREED_MIB / 2, "the memory to go back")
        sandbox.sh("cp /dev/shm/kept /dev/shm/reused")
        sandbox.act("suspend")
        assert sandbox.sh("cmp /dev/shm/kept /dev/shm/reused && md5sum /dev/shm/kept") == digest
