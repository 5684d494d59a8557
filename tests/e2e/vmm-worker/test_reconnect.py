"""A save disconnects the guest's channel while the VM stands still, which QEMU's serial port does not notice."""

import json
import socket

import pytest
from harness import wait_until
from support.api import start
from support.strain import Crowd, status_of

CHATTER = "while echo tick; do echo tick >/dev/console; sleep 0.1; done"


def run_on(monitor_path):
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(monitor_path))
        with monitor.makefile("rw") as stream:
            for command in "qmp_capabilities", "cont":
                print(json.dumps({"execute": command}), file=stream, flush=True)
                assert any("return" in json.loads(line) for line in stream)


@pytest.mark.long
def test_a_guest_that_writes_before_the_worker_is_back_is_heard_again(make_stack):
    """The test resumes the VM itself, to widen the moment between the worker's resume and its connection."""
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0"})
    with stack.api.create() as sandbox, Crowd(stack.url) as crowd:
        if sandbox.get()["driver"] != "qemu":
            pytest.skip("only QEMU has a serial port")
        for _ in range(3):
            assert status_of(crowd.ask(stack.api, "GET", f"{start(sandbox, CHATTER, user='root')}/events")) == 200
        sandbox.act("pause")
        snapshot = sandbox.snapshot(snapshot_type="full")

        (monitor,) = stack.footprint.run_dir.glob("slots/*/monitor")
        (console,) = monitor.with_name("console").iterdir()
        ticks = console.read_bytes().count(b"tick")
        run_on(monitor)
        wait_until(lambda: console.read_bytes().count(b"tick") > ticks + 12, "the guest to write")
        sandbox.act("resume")
        assert sandbox.sh("echo heard") == "heard\n"
        stack.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
