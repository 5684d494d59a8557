"""What a worker and a gateway need on this machine when `berth up` does not start them."""

import contextlib
import os
import secrets
from pathlib import Path

from .footprint import UID_FIRST, UIDS_FOR_SERVICES, UIDS_FOR_VMS, UIDS_PER_SITE, Footprint
from .internet import run
from .janitor import Janitor

POOL_BYTES = 32 << 30
SITES_MAX = 4000


def claim_run_dir(directory):
    """As `berth up` does. The host then has user IDs and a cgroup of its own, and `berth down` can remove it."""
    while True:
        run_dir = Path("/run/berth", str(secrets.randbelow(SITES_MAX)))
        with contextlib.suppress(FileExistsError):
            run_dir.mkdir(parents=True)
            (run_dir / "dir").symlink_to(directory)
            return run_dir


class Site:
    """A btrfs `pool`, user IDs and a cgroup, and the `settings` that name them."""

    def __init__(self, berth, directory):
        self.dir = directory
        self.state_dir = self.dir / "state/worker"
        self.state_dir.mkdir(parents=True)
        self._janitor = Janitor(berth, self.dir, self.dir)
        run_dir = claim_run_dir(self.dir)
        self.footprint = Footprint(self.dir, run_dir)
        self.pool = self.footprint.pool
        self.uid_base = UID_FIRST + int(run_dir.name) * UIDS_PER_SITE
        self._mount_pool()
        self.settings = {
            "host": {"run_dir": run_dir},
            "worker": {
                "state_dir": self.state_dir,
                "pool_dir": self.pool,
                "cgroup": self.footprint.cgroup,
                "uid_base": self.uid_base + UIDS_FOR_SERVICES,
            },
            "gateway": {"uid_base": self.uid_base + UIDS_FOR_SERVICES + UIDS_FOR_VMS},
        }

    def _mount_pool(self):
        image = self.dir / "state/pool.img"
        image.touch()
        os.truncate(image, POOL_BYTES)
        self.pool.mkdir(parents=True)
        run("mkfs.btrfs --quiet --nodiscard --metadata=single", image)
        run("mount -t btrfs -o loop,noatime,nosuid,discard=async,metadata_ratio=8", image, self.pool)

    def close(self):
        self._janitor.clean_now()
