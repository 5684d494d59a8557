"""What one stack holds on the host, as the kernel tells it. Other stacks may be up at the same time."""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

# These mirror cli/host/site.c.
UID_FIRST = 1879048192
UIDS_PER_SITE = 65536
UIDS_FOR_SERVICES = 768
UIDS_FOR_VMS = 32768


@dataclass
class Process:
    pid: int
    uid: int
    name: str


def _read(path):
    """Nothing, for what has gone meanwhile."""
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def proc_fields(path):
    """Of a file with a name and a colon at the start of each line, such as a process's status."""
    return {name: value.strip() for name, _, value in (line.partition(":") for line in path.read_text().splitlines())}


def _mounts():
    """Pairs of mount point and type."""
    return [tuple(line.split()[1:3]) for line in _read(Path("/proc/self/mounts")).splitlines()]


def is_running(pid):
    return _read(Path(f"/proc/{pid}/stat")).rpartition(") ")[2][:1] not in ("", "Z", "X")


def find_run_dir(directory):
    for link in Path("/run/berth").glob("*/dir"):
        with contextlib.suppress(OSError):
            if link.readlink() == Path(directory).resolve():
                return link.parent
    return None


class Footprint:
    def __init__(self, directory, run_dir):
        self.directory = directory
        self.run_dir = run_dir
        self.cgroup = f"berth-{run_dir.name}"
        self.pool = run_dir / "state/pool"
        self._uid_base = UID_FIRST + int(run_dir.name) * UIDS_PER_SITE

    def processes(self):
        """Those that run as one of the stack's users, lie in its cgroup or name its run directory."""
        found = []
        for proc in Path("/proc").glob("[0-9]*"):
            status = dict(line.split(":\t", 1) for line in _read(proc / "status").splitlines() if ":\t" in line)
            if not status or status["State"][0] in "ZX":
                continue
            uid = int(status["Uid"].split()[0])
            if (
                0 <= uid - self._uid_base < UIDS_PER_SITE
                or f":/{self.cgroup}/" in _read(proc / "cgroup")
                or (status["Name"].startswith("berth") and f"{self.run_dir}/" in _read(proc / "cmdline"))
            ):
                found.append(Process(int(proc.name), uid, status["Name"]))
        return found

    def vms(self):
        return [p for p in self.processes() if 0 <= p.uid - self._uid_base - UIDS_FOR_SERVICES < UIDS_FOR_VMS]

    def proxies(self):
        return [p for p in self.processes() if p.uid >= self._uid_base + UIDS_FOR_SERVICES + UIDS_FOR_VMS]

    def mounts(self):
        return [point for point, _ in _mounts() if point.startswith(f"{self.run_dir}/")]

    def namespaces(self):
        return [point for point, kind in _mounts() if kind == "nsfs" and point.startswith(f"{self.run_dir}/")]

    def _cgroup_tops(self):
        tops = (Path(point, self.cgroup) for point, kind in _mounts() if kind.startswith("cgroup"))
        return [top for top in tops if top.is_dir()]

    def cgroups(self):
        """The names of the VMs' cgroups, in any hierarchy."""
        return sorted({child.name for top in self._cgroup_tops() for child in top.glob("*") if child.is_dir()})

    def subvolumes(self):
        listing = subprocess.run(["btrfs", "subvolume", "list", "-o", self.pool], capture_output=True, text=True)
        assert listing.returncode == 0, listing.stderr
        # Pools that are directories of one btrfs are listed together.
        own = f"{self.directory.parent.name}/"
        lines = [line for line in listing.stdout.splitlines() if "state/pool/" not in line or own in line]
        return [line.rpartition("/")[2] for line in lines]

    def loop_devices(self):
        files = Path("/sys/block").glob("loop*/loop/backing_file")
        return [file.parts[3] for file in files if _read(file).startswith(f"{self.directory}/")]

    def remains(self):
        """All that is there, by kind. It is empty once the stack is down."""
        found = {
            "processes": self.processes(),
            "mounts": self.mounts(),
            "cgroups": self._cgroup_tops(),
            "loop devices": self.loop_devices(),
            "run directory": self.run_dir.exists(),
        }
        return {kind: items for kind, items in found.items() if items}
