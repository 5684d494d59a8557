"""What is done to a host whose worker stands at its fault points. Each lets them go on, and then mends the host."""

import contextlib
import errno
import os
import signal
import subprocess

from harness import wait_until
from rig import WORKER

BLOCK_BYTES = 4096


def kill(rig, held):
    rig.stack.kill(WORKER)
    rig.points.release_all()


def fill(pool, filler):
    """Takes every block, those of deleted volumes too."""
    subprocess.run(["btrfs", "filesystem", "sync", pool], check=True)
    size = 1 << 30
    while size >= BLOCK_BYTES:
        try:
            os.posix_fallocate(filler, os.fstat(filler).st_size, size)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            size //= 4


def full_disk(rig, held):
    """One at a time, since one operation's undo would make room for the next."""
    pool = rig.stack.footprint.pool
    path = pool / "filler"
    try:
        with path.open("wb") as filler:
            for place in held:
                fill(pool, filler.fileno())
                rig.points.run_to_end([place])
    finally:
        path.unlink()
        subprocess.run(["btrfs", "filesystem", "sync", pool], check=True)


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


def no_bus(rig, held):
    with stopped(rig.stack, "nats-server"):
        rig.points.run_to_end(list(held))


# With what an operation may fail under each. A killed worker's operations must all succeed.
FAULTS = {kill: None, full_disk: "no space", no_bus: "bus"}
