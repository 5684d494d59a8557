"""What each process of a stack may do, as /proc tells it for every thread."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import proc_fields, wait_until

pytestmark = pytest.mark.nested

# From linux/capability.h.
CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SETPCAP = (1 << bit for bit in (0, 1, 3, 5, 6, 7, 8))
NET_BIND_SERVICE, NET_ADMIN, SYS_PTRACE, SYS_ADMIN, MKNOD = (1 << bit for bit in (10, 12, 19, 21, 27))

JAILER = SETUID | SETGID | SYS_ADMIN | DAC_OVERRIDE | CHOWN | FOWNER | MKNOD
WORKER = JAILER | SETPCAP | NET_ADMIN | KILL | SYS_PTRACE
GATEWAY = SETUID | SETGID | SETPCAP | SYS_ADMIN | DAC_OVERRIDE | NET_ADMIN | KILL | NET_BIND_SERVICE


@dataclass
class Part:
    filters: int  # Its own, and one for each ancestor in the stack.
    held: int = 0  # A part with none is not root either.
    bound: int = 0


# By executable, and by whether it runs as root.
PARTS = {
    ("berth", True): Part(1, WORKER | GATEWAY, WORKER | GATEWAY),
    ("nats-server", False): Part(2),
    ("berth-api", False): Part(2),
    ("berth-scheduler", False): Part(2),
    ("berth-credbroker", False): Part(2),
    ("berth-vmm-worker", True): Part(2, WORKER, WORKER),
    ("berth-gateway", True): Part(2, GATEWAY, GATEWAY),
    ("berth-gateway", False): Part(2),
    ("berth-proxy", False): Part(3),
}
VMMS = {
    ("qemu-system-x86_64", False): Part(3),
    # The jailer leaves its bounding set, from which no_new_privs lets nothing be gained.
    ("firecracker", False): Part(3, bound=JAILER),
}


def family_of(ancestor):
    """The supervisor is a subreaper, so nothing that the stack starts can leave its family."""
    parents = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parents[int(process.name)] = int(proc_fields(process / "status")["PPid"])
    family = {ancestor}
    while born := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= born
    return family


def kind_of(process):
    status = proc_fields(process / "status")
    name = "berth-proxy" if status["Name"] == "berth-proxy" else (process / "exe").readlink().name
    return name, "0" in status["Uid"].split()


def faults_of(process, part, inherited_filters=0):
    """Each way in which the process has more than the part may."""
    faults = set()
    for task in (process / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = proc_fields(task / "status")
            limits = {"CapEff": part.held, "CapPrm": part.held, "CapBnd": part.bound, "CapInh": 0, "CapAmb": 0}
            faults |= {name for name, limit in limits.items() if int(status[name], 16) & ~limit}
            if not part.held and "0" in status["Gid"].split() + status["Groups"].split():
                faults.add("group")
            if status["NoNewPrivs"] != "1":
                faults.add("NoNewPrivs")
            if int(status["Seccomp_filters"]) < inherited_filters + part.filters:
                faults.add("seccomp")
    core_limits = next(line for line in (process / "limits").read_text().splitlines() if "core file" in line)
    if core_limits.split()[4:6] != ["0", "0"] or int((process / "coredump_filter").read_text(), 16):
        faults.add("core")
    # The kernel gives root the files of a process that is not dumpable.
    if (process / "comm").read_text().startswith("berth") and (process / "status").stat().st_uid != 0:
        faults.add("dumpable")
    return faults


@pytest.fixture
def inherited_filters():
    return int(proc_fields(Path("/proc/self/status"))["Seccomp_filters"])


@pytest.mark.plain(reason="a sanitizer's runtime starts threads of its own before the program can give anything up")
def test_every_thread_of_every_process_is_confined(stack, sandbox, inherited_filters):
    parts = PARTS | VMMS
    if stack.env.get("BERTH_WORKER_ALLOW_UNFILTERED_VMM"):
        parts["firecracker", False] = Part(2, bound=JAILER)
    # Its first packet starts its proxy.
    sandbox.exec(["getent", "hosts", "nothing.test"])

    def all_are_confined():
        """The pool may be starting a VM meanwhile."""
        try:
            pids = family_of(stack.pid("supervisor")) | {process.pid for process in stack.footprint.processes()}
            kinds = {process: kind_of(process) for process in (Path(f"/proc/{pid}") for pid in pids)}
            assert not set(kinds.values()) - set(parts), "a process that PARTS does not name"
            faults = {(kind, p.name): faults_of(p, parts[kind], inherited_filters) for p, kind in kinds.items()}
        except (FileNotFoundError, ProcessLookupError):
            return None
        assert not {process: found for process, found in faults.items() if found}
        return set(kinds.values())

    found = wait_until(all_are_confined, "every process to be confined", timeout=20)
    assert found >= set(PARTS)
    assert found & set(VMMS)


def test_an_ordinary_process_of_roots_fails_those_checks(inherited_filters):
    faults = faults_of(Path("/proc/self"), Part(1), inherited_filters)
    assert faults >= {"CapEff", "CapPrm", "CapBnd", "group", "seccomp", "core"}
