"""What keeps a sandbox apart from its siblings and from the host, whichever driver runs it."""

import os
import re
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import proc_fields, wait_until

pytestmark = pytest.mark.nested

TAP_ADDRESS = "169.254.0.1"
HOST_ADDRESS = "203.0.113.1"
MIB = 1 << 20


@pytest.fixture(scope="module")
def siblings(api):
    """Two sandboxes of one template, each with what its first command read from /dev/urandom."""
    with api.create() as first, api.create() as second:
        yield {sandbox: sandbox.exec(["head", "-c16", "/dev/urandom"]).stdout for sandbox in (first, second)}


@pytest.fixture
def one(siblings):
    return next(iter(siblings))


def test_siblings_share_no_random_bytes(api, siblings):
    drawn = list(siblings.values())
    # More than the warm pool holds, so that some are restored on demand.
    for _ in range(3):
        with api.create() as sandbox:
            drawn.append(sandbox.exec(["head", "-c16", "/dev/urandom"]).stdout)
    assert {len(value) for value in drawn} == {16}
    assert len(set(drawn)) == 5


def test_siblings_have_their_own_identity(siblings):
    (first_id, first_name), (second_id, second_name) = (s.sh("cat /etc/machine-id; uname -n").split() for s in siblings)
    assert re.fullmatch("[0-9a-f]{32}", first_id)
    assert first_id != second_id
    assert first_name != second_name


def test_siblings_trust_their_own_authority_and_hold_no_key(siblings):
    first, second = (sandbox.sh("cat /usr/local/share/ca-certificates/*") for sandbox in siblings)
    assert re.findall("BEGIN (.*)-----", first) == re.findall("BEGIN (.*)-----", second) == ["CERTIFICATE"]
    assert first != second


def test_siblings_share_no_written_file(siblings):
    writer, other = siblings
    writer.sh("echo mine > ~/private; echo mine > /dev/shm/private; sync")
    look = "sudo sh -c 'echo 3 > /proc/sys/vm/drop_caches'; cat ~/private /dev/shm/private 2>/dev/null; true"
    assert writer.sh(look) == "mine\nmine\n"
    assert other.sh(look) == ""


def test_the_clock_is_the_hosts(one):
    before = time.time()
    guest = float(one.sh("date +%s.%N"))
    assert before - 2 < guest < time.time() + 2


def test_the_guest_has_the_size_that_was_promised(one):
    cpus, memory_kib, disk_sectors = one.sh(
        "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; cat /sys/block/vda/size"
    ).split()
    stats = one.api.get(f"{one.path}/stats", expect=200).json
    assert cpus == "1"
    assert stats["memory_max"] * 0.75 < int(memory_kib) * 1024 < stats["memory_max"]
    assert int(disk_sectors) * 512 == int(os.environ.get("BERTH_WORKER_DEFAULT_DISK_MIB", 10240)) * MIB


@pytest.fixture
def host_server():
    """Listens on every address of the run's own network namespace."""
    subprocess.run(["ip", "address", "add", f"{HOST_ADDRESS}/32", "dev", "lo"], check=True)
    with socket.create_server(("", 0)) as server:
        yield server
    subprocess.run(["ip", "address", "del", f"{HOST_ADDRESS}/32", "dev", "lo"], check=True)


def test_a_guest_reaches_no_host_port(one, host_server):
    port = host_server.getsockname()[1]
    for address in (TAP_ADDRESS, HOST_ADDRESS):
        talk = f"exec 3<>/dev/tcp/{address}/{port} && printf '\\0\\n' >&3 && cat <&3"
        attempt = one.exec(["bash", "-c", talk], user="root", timeout="60s")
        assert re.search(b"Connection (refused|reset)", attempt.stderr), attempt

    with socket.create_connection((HOST_ADDRESS, port)) as from_host:
        first_to_arrive, peer = host_server.accept()
        first_to_arrive.close()
        assert peer == from_host.getsockname()


@pytest.fixture
def vmms(stack, siblings):
    """The /proc directories of the stack's VMMs, once none is starting or ending."""
    pooled = int(stack.env.get("BERTH_WORKER_WARM_POOL", 2))

    def settled():
        found = [Path(f"/proc/{vm.pid}") for vm in stack.footprint.vms()]
        has_guest = all("/memory" in (vmm / "maps").read_text() for vmm in found)
        return found if has_guest and len(found) >= len(siblings) + pooled else None

    return wait_until(settled, "the warm pool to fill")


def test_each_vmm_has_its_own_user_and_no_privilege(vmms):
    statuses = [proc_fields(vmm / "status") for vmm in vmms]
    assert len({status["Uid"] for status in statuses}) == len(vmms)
    for status in statuses:
        assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0


def test_each_vmm_has_its_own_namespaces_and_session(stack, vmms):
    processes = [*vmms, Path(f"/proc/{stack.pid('berth-vmm-worker')}")]
    for kind in ("net", "mnt", "pid", "ipc"):
        assert len({(process / "ns" / kind).readlink() for process in processes}) == len(processes), kind
    assert len({os.getsid(int(process.name)) for process in processes}) == len(processes)


def test_a_vmm_sees_no_disk_but_its_own(vmms):
    for vmm in vmms:
        assert len(set(re.findall(r"/disk_[-0-9a-f]+", (vmm / "mountinfo").read_text()))) == 1
        assert not {"home", "proc", "sys", "var", "tmp"} & set(os.listdir(vmm / "root"))
        assert not (vmm / "root/etc/passwd").exists()
        assert (vmm / "environ").read_bytes() == b""


def cgroup_file(vmm, controller, v1_name, v2_name):
    """The content of one of a controller's files, in the VMM's cgroup."""
    lines = (line.split(":", 2) for line in (vmm / "cgroup").read_text().splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    for _, point, kind, options, *_ in map(str.split, Path("/proc/self/mounts").read_text().splitlines()):
        if kind == "cgroup" and controller in options.split(","):
            return Path(point + paths[controller], v1_name).read_text()
        if kind == "cgroup2" and controller not in paths:
            return Path(point + paths[""], v2_name).read_text()
    raise AssertionError(f"no hierarchy has {controller}")


def test_each_vmm_is_alone_under_its_cgroup_limits(one, vmms):
    stats = one.api.get(f"{one.path}/stats", expect=200).json
    limits = set()
    for vmm in vmms:
        assert cgroup_file(vmm, "memory", "cgroup.procs", "cgroup.procs").split() == [vmm.name]
        memory = int(cgroup_file(vmm, "memory", "memory.limit_in_bytes", "memory.max"))
        quota_us = int(cgroup_file(vmm, "cpu", "cpu.cfs_quota_us", "cpu.max").split()[0])
        assert 0 < memory < 2048 * MIB
        assert 0 < quota_us <= 250_000
        assert 0 < int(cgroup_file(vmm, "pids", "pids.max", "pids.max")) < 256
        limits.add((memory, f"{quota_us} 100000"))
    guest_bytes = stats["memory_max"]
    assert (guest_bytes + guest_bytes // 64 + 256 * MIB, stats["cpu_max"]) in limits


def channels_of(process):
    """The sockets, pipes, directories and writable files that it has open: all that could carry data to another."""
    found = set()
    for fd in (process / "fd").iterdir():
        try:
            status, name = fd.stat(), str(fd.readlink())
            flags = int(re.search(r"flags:\t(\d+)", (process / "fdinfo" / fd.name).read_text())[1], 8)
        except FileNotFoundError:
            continue
        is_read_only_file = stat.S_ISREG(status.st_mode) and flags & os.O_ACCMODE == os.O_RDONLY
        if not (is_read_only_file or stat.S_ISCHR(status.st_mode) or name.startswith("anon_inode:")):
            found.add((status.st_dev, status.st_ino))
    return found


def test_a_vmm_holds_no_descriptor_of_another_or_of_the_worker(stack, vmms):
    """The template's memory is among what they must not share for writing."""
    held = [channels_of(process) for process in [*vmms, Path(f"/proc/{stack.pid('berth-vmm-worker')}")]]
    assert all(held)
    assert len(set().union(*held)) == sum(map(len, held))
