"""A sandbox whose VM dies comes back by itself, unless that keeps happening."""

import os
import signal

import pytest
from harness import wait_until
from support.lifecycle import Witness, sole_vm
from support.snapshot import await_recovery, emptied_afterwards


@pytest.fixture
def host(net_stack):
    """It has no warm pool, so every VM and volume is the test's."""
    with emptied_afterwards(net_stack):
        yield net_stack


@pytest.mark.nested
def test_a_killed_vmm_comes_back_with_every_synced_file_and_its_checkpoint(host):
    api, sandbox = host.api, host.api.create()
    witness = Witness(sandbox)
    checkpoint = sandbox.act("checkpoint")["result"]["controller_response"]["snapshot_id"]
    identity = sandbox.sh("for n in $(seq 20); do echo $n >file$n; done; sync . file*; cat /etc/machine-id")

    with api.events(f"{sandbox.path}/commands", {"command": ["sleep", "600"]}) as stream:
        stream.until("process_started")
        os.kill(sole_vm(host).pid, signal.SIGKILL)
        assert "killed by signal 9" in stream.until("error").data["message"]
    # This waits through the boot.
    assert sandbox.sh("cat /etc/machine-id; cat file* | sort -n") == identity + "".join(f"{n + 1}\n" for n in range(20))
    assert await_recovery(sandbox)["reason"] == "vmm_exited"
    assert not witness.is_alive
    actions = [record["action"] for record in api.pages(f"{sandbox.path}/audit", kind="lifecycle")]
    assert actions == ["create", "checkpoint", "vmm_exited", "recover"]

    sandbox.rollback(checkpoint)
    assert (witness.is_alive, sandbox.sh("ls")) == (True, "")


@pytest.mark.slow
def test_a_recovery_waits_for_a_gateway_that_is_away(host):
    sandbox = host.api.create()
    supervisor, vm = host.pid("supervisor"), sole_vm(host)
    gateway = host.pid("berth-gateway")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(gateway, signal.SIGKILL)
        os.kill(vm.pid, signal.SIGKILL)
        with host.api.events(f"{sandbox.path}/lifecycle-events") as events:
            events.until("operation.failed")
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert await_recovery(sandbox)["message"] == "the VMM was killed by signal 9"


@pytest.mark.slow
def test_a_crash_loop_ends_failed_with_the_cause_and_a_rollback_leads_out(host):
    sandbox = host.api.create()
    sandbox.snapshot(label="sound")
    ruin = "echo u >/proc/sysrq-trigger; until grep -q ' / ext4 ro' /proc/mounts; do :; done"
    sandbox.sh(f"{ruin}; dd if=/dev/zero of=/dev/vda bs=4K count=1 oflag=direct,sync", user="root")
    os.kill(sole_vm(host).pid, signal.SIGKILL)

    wait_until(lambda: sandbox.state == "failed", "the sandbox to fail", timeout=300)
    (ready,) = (entry for entry in sandbox.get()["conditions"] if entry["condition_type"] == "ready")
    assert ready["reason"] == "kernel_panic"
    assert "crash loop: its VM was lost 4 times" in ready["message"]
    assert (sandbox.get()["recovery"], host.footprint.vms()) == (None, [])

    sandbox.rollback("sound")
    assert sandbox.sh("echo well") == "well\n"
