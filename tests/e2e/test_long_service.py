"""What shows only after a host has served for a while: leaks, and sandboxes that are older than a service."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(make_module_stack, internet):
    light = {"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256"}
    return make_module_stack(internet.settings | light)


def mounts_in_each_view(stack):
    tables = {name: Path(f"/proc/{entry['pid']}/mounts").read_text() for name, entry in stack.status().items()}
    own = f" {stack.footprint.run_dir}/"
    return {name: sorted(line for line in table.splitlines() if own in line) for name, table in tables.items()}


def test_thirty_sandboxes_in_every_state_leave_nothing(host):
    before = mounts_in_each_view(host)
    for action in ("wake", "pause", "suspend") * 8:
        host.api.create().act(action)
    assert mounts_in_each_view(host)["berth-gateway"] != before["berth-gateway"]

    # These have their slots, and then get no firewall.
    supervisor, gateway = host.pid("supervisor"), host.pid("berth-gateway")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(gateway, signal.SIGKILL)
        with ThreadPoolExecutor(6) as threads:
            ended = list(threads.map(lambda _: host.api.operate("POST", "/v1/sandboxes", {}, check=False), range(6)))
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert all("firewall" in operation["terminal_error"]["message"] for operation in ended)
    wait_until(lambda: host.pid("berth-gateway") not in (None, 0, gateway), "another gateway")
    host.wait_ready()

    for sandbox in host.api.sandboxes():
        sandbox.delete()
    host.assert_no_leaks()
    wait_until(lambda: mounts_in_each_view(host) == before, "every service's mounts to be as they were")


def test_running_and_suspended_sandboxes_keep_their_policy_through_restarts(host, internet):
    internet.site("kept-open.test", "kept-shut.test")
    policy = {"egress": {"default_action": "deny", "allow": [{"domain": "kept-open.test"}]}}
    running, sleeping = (host.api.create(network_policy=policy) for _ in range(2))
    for service in ("berth-gateway", "berth-vmm-worker"):
        sleeping.act("suspend")
        host.kill(service)
        host.wait_ready()
        for sandbox in (running, sleeping):
            assert sandbox.sh("curl -sS http://kept-open.test/") == "hello from kept-open.test"
            assert "denied" in sandbox.sh("curl -sS http://kept-shut.test/")
