"""What is done to a host whose worker stands at its fault points. Each lets them go on, and then mends the host."""

import contextlib
import os
import signal
import time

from harness import wait_until
from rig import WORKER
from support.crash import filling

# Longer than a job waits before it tries again to record its result.
STANDSTILL_S = 1.2
REFILL_S = 0.1


def kill(rig, held):
    rig.stack.kill(WORKER)
    rig.points.release_all()


def full_disk(rig, held):
    """One at a time, since one operation's undo would make room for the next."""
    with filling(rig.stack.footprint.pool) as fill:
        for place in held:
            fill()
            rig.points.run_to_end([place])


def full_state(rig, held):
    """No result can be recorded, so the disk stays full only until nothing moves any more."""
    with filling(rig.stack.dir) as fill:
        fill()
        rig.points.release_all()

        def stands_still():
            before, until = rig.points.step_count, time.monotonic() + STANDSTILL_S
            while time.monotonic() < until:
                fill()
                time.sleep(REFILL_S)
            return before == rig.points.step_count

        wait_until(stands_still, "the jobs to end, or to wait for room", timeout=300)


@contextlib.contextmanager
def stopped(stack, service):
    """The supervisor stands still meanwhile, so that it starts no other."""
    supervisor, pid = stack.pid("supervisor"), stack.pid(service)
    os.kill(supervisor, signal.SIGSTOP)
    try:
        stack.kill(service)
        yield
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: stack.pid(service) != pid, f"another {service}")


def kill_peers(rig, held):
    """The two that the worker's steps call. Each step then meets them absent or just started."""
    for service in ("berth-gateway", "berth-credbroker"):
        rig.stack.kill(service)
    rig.points.run_to_end(list(held))


def no_bus(rig, held):
    with stopped(rig.stack, "nats-server"):
        rig.points.run_to_end(list(held))


# With what an operation may fail under each. After a kill they must all succeed.
FAULTS = {kill: None, kill_peers: None, full_disk: "no space", full_state: "no space", no_bus: "bus"}
