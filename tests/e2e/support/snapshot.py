"""What the tests of snapshots, forks and recovery share."""

import contextlib
import subprocess

from harness import wait_until

MIB = 1 << 20

COUNT = """
use Fcntl; sysopen LOG, "/home/user/lines", O_WRONLY | O_CREAT | O_APPEND | O_SYNC or die;
for ($n = 1; ; $n++) {
    syswrite LOG, "$n\\n";
    next unless unlink "/dev/shm/ask";
    open F, ">/dev/shm/count"; print F $n; close F;
    open F, "</dev/shm/go"; <F>; close F;
}
"""
CHURN = "while dd if=/dev/zero of=churn bs=256K count=8 conv=fsync; do :; done"


def start_counter(sandbox):
    """A process that counts in its memory and in a file, beside another that keeps the disk busy."""
    sandbox.sh(f"mkfifo /dev/shm/count /dev/shm/go; (perl -e '{COUNT}' & {CHURN} &) >/dev/null 2>&1")


def read_counter(sandbox):
    """Holds the process still, and compares its count with what the disk, and not the page cache, has."""
    script = """
        : >/dev/shm/ask; chown user /dev/shm/ask; n=$(cat /dev/shm/count)
        echo 1 >/proc/sys/vm/drop_caches; seq $n | cmp - /home/user/lines >&2 && echo $n && echo >/dev/shm/go
    """
    return int(sandbox.sh(script, user="root", timeout="60s"))


def volumes(stack, prefix):
    return set((stack.footprint.pool / "volumes").glob(f"{prefix}*"))


def exclusive_bytes(path):
    listing = subprocess.run(["btrfs", "filesystem", "du", "--raw", path], check=True, capture_output=True, text=True)
    return int(listing.stdout.splitlines()[1].split()[1])


@contextlib.contextmanager
def emptied_afterwards(stack):
    """Whatever was made in the block, deleting it must give every volume back."""
    yield stack
    stack.wait_ready()
    for sandbox in stack.api.sandboxes():
        sandbox.delete()
    for snapshot in stack.api.pages("/v1/snapshots"):
        stack.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
    stack.assert_no_leaks()


def await_recovery(sandbox, count=1):
    return wait_until(
        lambda: (recovery := sandbox.get()["recovery"]) and recovery["count"] == count and recovery,
        "the sandbox to come back",
        timeout=120,
    )
