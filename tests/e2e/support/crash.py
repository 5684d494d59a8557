"""What the crash matrix on one host shares with that of a pool."""

import contextlib
import errno
import json
import os
import secrets
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Sandbox, wait_until
from harness.stack import SHARED_SUBVOLUMES

ON_DISK, IN_MEMORY = "/home/user/note", "/dev/shm/note"
BLOCK_BYTES = 4096
NO_PROGRAMS = "run `make crash-programs`"

# The lists of steps that run only in a pool of hosts, with the state of the sandbox that a drain finds.
POOL_LISTS = {
    "lifecycle_upload_running": "running",
    "lifecycle_upload_leaving": "running",
    "lifecycle_upload_paused": "paused",
    "lifecycle_load_arrival": "running",
}


def crash_dir(config):
    return Path(config.option.bin_dir).resolve().parent / "crash"


def read_table(config):
    """None if the programs with fault points have not been built."""
    path = crash_dir(config) / "table.json"
    return json.loads(path.read_text()) if path.exists() else None


def step_places(row):
    """Their names on the wire, and for people."""
    places = {str(index): f"before {step}" for index, step in enumerate(row["steps"])}
    return places | {str(len(places)): "after the last step"}


def own_volumes(pool):
    """The names of those that are not shared."""
    return [name for name in os.listdir(pool / "volumes") if not name.startswith(SHARED_SUBVOLUMES)]


def grant_holders(state_dir):
    """The sandboxes whose grants are in force at that broker."""
    query = "SELECT key FROM records WHERE key GLOB 'holder_*' AND expires_at_ms IS NULL"
    with contextlib.closing(sqlite3.connect(f"file:{state_dir}/broker.db?mode=ro", uri=True)) as db:
        return {key.removeprefix("holder_") for (key,) in db.execute(query)}


def side_by_side(function, items):
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(function, items))


@contextlib.contextmanager
def filling(pool):
    """Gives a function that takes every block of the pool, those of deleted volumes too."""

    def sync():
        subprocess.run(["btrfs", "filesystem", "sync", pool], check=True)

    def fill():
        sync()
        size = 1 << 30
        while size >= BLOCK_BYTES:
            try:
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                size //= 4

    path = pool / "filler"
    try:
        with path.open("wb") as filler:
            yield fill
    finally:
        path.unlink()
        wait_until(lambda: sync() or os.statvfs(pool).f_bavail, "btrfs to free its empty block groups", timeout=120)


class Subject(Sandbox):
    """A sandbox, with the note that it should have on its disk and, unless it has lost that, in its memory."""

    def __init__(self, api, sandbox_id, note=None, *, has_memory=True):
        super().__init__(api, sandbox_id)
        self.note = note
        self.has_memory = has_memory

    def adopt(self, sandbox_id):
        """For one that had yet to be created."""
        super().__init__(self.api, sandbox_id)

    def write_note(self):
        self.note, self.has_memory = secrets.token_hex(4096).encode(), True
        for path in (ON_DISK, IN_MEMORY):
            self.api.put(f"{self.path}/files/content", data=self.note, params={"path": path}, expect=200)

    def flush(self):
        """Cheaper than a command."""
        self.act("pause")
        self.act("resume")

    def read(self, path):
        reply = self.api.get(f"{self.path}/files/content", params={"path": path})
        assert reply.status in (200, 404), f"{path}: {reply!r}"
        return reply.body if reply.status == 200 else None

    def check_note(self):
        assert self.read(ON_DISK) == self.note, "the note on its disk is wrong"
        assert self.read(IN_MEMORY) == (self.note if self.has_memory else None), "the note in its memory is wrong"
