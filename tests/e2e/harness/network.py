"""A network of the run's own."""

import ctypes
import os
import subprocess

CLONE_NEWNET = 0x40000000


def isolate():
    """Moves this thread, and all that it starts, into a new network namespace that has only loopback."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
