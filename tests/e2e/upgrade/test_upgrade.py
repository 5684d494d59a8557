"""What an earlier build stored and started is whole, and running, under today's."""

import os
import shutil
import signal

import pytest
from estate import daemon_in

# The worker hands these to guests.
COMPANIONS = {"berth-vmm-worker": ("berth-daemon", "berth-unpack")}
# With its reverse, every service meets every other both as the older and as the newer.
ORDER = ("berth-api", "berth-scheduler", "berth-credbroker", "berth-gateway", "berth-vmm-worker")


def install(stack, today, *programs):
    """As a package manager does: a process that runs keeps its old file."""
    for name in programs:
        os.replace(shutil.copy2(today / name, stack.bin_dir / f"{name}.new"), stack.bin_dir / name)


def runs_installed(stack, service):
    return os.path.samefile(f"/proc/{stack.pid(service)}/exe", stack.bin_dir / service)


@pytest.mark.parametrize("order", [ORDER, ORDER[::-1]], ids=["api-first", "worker-first"])
def test_services_are_swapped_one_at_a_time(estate, earlier, today, order):
    stack = estate.stack
    for service in order:
        install(stack, today, service, *COMPANIONS.get(service, ()))
        assert not runs_installed(stack, service)
        stack.kill(service, signal.SIGTERM)
        stack.wait_ready()
        assert runs_installed(stack, service)
        estate.check()
        assert estate.paused.sandbox.state == "paused"
    restarts = {name: entry["restarts"] for name, entry in stack.status().items()}
    assert restarts == dict.fromkeys(order, 1) | {"nats-server": 0}

    # Today's CLI then reads, and takes down, what the earlier supervisor keeps.
    install(stack, today, "berth")
    estate.wake_all(daemon_in(earlier))


def test_the_earlier_build_goes_down_and_todays_comes_up(estate, earlier, today):
    stack = estate.stack
    access = stack.url, stack.key
    stack.down()
    install(stack, today, *(program.name for program in today.iterdir()))
    stack.up()
    assert (stack.url, stack.key) == access
    assert estate.running.sandbox.state == estate.paused.sandbox.state == "suspended"
    estate.check()
    estate.wake_all(daemon_in(earlier))
