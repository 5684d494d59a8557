"""Every call of the driver interface, and a VMM that is killed, hangs or errs. They hold for each driver."""

import hashlib
import json
import os
import random
import signal
from pathlib import Path

import pytest
from harness import proc_fields, scaled
from harness.footprint import is_running
from support.snapshot import await_recovery

pytestmark = pytest.mark.nested

SETTINGS = {
    "BERTH_WORKER_WARM_POOL": "0",
    "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256",
    "BERTH_WORKER_DEFAULT_DISK_MIB": "1024",
    "BERTH_WORKER_DISK_RATE_MIB": "500",
    "BERTH_WORKER_NETWORK_RATE_MIB": "500",
}
REPORTED = {"firecracker": ("firecracker", "kvm"), "qemu-kvm": ("qemu", "kvm"), "qemu-tcg": ("qemu", "tcg")}


@pytest.fixture(scope="module")
def own(make_module_stack):
    return make_module_stack(SETTINGS)


@pytest.fixture
def box(own):
    """The stack's only sandbox. Whatever happens to it, nothing may be left."""
    with own.api.create() as sandbox:
        yield sandbox
    own.assert_no_leaks()


def vmm_of(stack):
    (vmm,) = stack.footprint.vms()
    return vmm.pid


def start_job(sandbox):
    """Returns a script that prints "alive" for as long as the guest keeps its memory."""
    pid = sandbox.sh("echo alive >/dev/shm/job; sleep 9999 >/dev/null 2>&1 & echo $!").strip()
    return f"kill -0 {pid} && cat /dev/shm/job"


def test_the_guest_has_its_devices(box, driver):
    described = box.get()
    assert (described["driver"], described["accel"]) in (
        [REPORTED[driver]] if driver in REPORTED else REPORTED.values()
    )

    facts = box.sh("cat /sys/class/misc/hw_random/rng_current /sys/block/vda/size /sys/block/vd[ab]/ro")
    assert facts.split() == ["virtio_rng.0", str(1024 * 2048), "0", "1"]
    # To learn the tap's address, a packet must have crossed it each way.
    box.exec(["bash", "-c", ": >/dev/tcp/169.254.0.1/9"])
    assert "lladdr 06:00:a9:fe:00:01" in box.sh("ip neighbour")


def test_the_channel_carries_bytes_exactly(box):
    data = random.Random(4).randbytes(1 << 20)
    assert box.exec(["cat"], input=data).stdout == data


def test_the_vmm_is_confined(own, box):
    first = Path(f"/proc/{vmm_of(own)}")
    with own.api.create():
        (second,) = (Path(f"/proc/{vm.pid}") for vm in own.footprint.vms() if vm.pid != int(first.name))
        worker = Path(f"/proc/{own.pid('berth-vmm-worker')}")
        status = proc_fields(second / "status")

        (uid,) = set(status["Uid"].split() + status["Gid"].split())
        assert uid not in ("0", proc_fields(first / "status")["Uid"].split()[0])
        assert (status["Groups"], int(status["CapPrm"], 16), status["NoNewPrivs"]) == ("", 0, "1")
        inherited = int(proc_fields(worker / "status")["Seccomp_filters"])
        assert int(status["Seccomp_filters"]) > inherited

        for kind in ("mnt", "net", "pid", "ipc", "uts"):
            assert len({(process / "ns" / kind).readlink() for process in (first, second, worker)}) == 3, kind
        assert len({(process / "cgroup").read_text() for process in (first, second, worker)}) == 3
        assert not any((second / "root" / name).exists() for name in ("etc/passwd", "proc/1", "var", "run/berth"))

        def own_files(process):
            """Sockets, pipes and what it may write: not devices, event descriptors or the template's files."""
            found = set()
            for fd in (process / "fd").iterdir():
                try:
                    flags = int(proc_fields(process / "fdinfo" / fd.name)["flags"], 8)
                    is_shared = fd.is_char_device() or str(fd.readlink()).startswith("anon_inode:")
                    if not is_shared and (flags & os.O_ACCMODE or not fd.is_file()):
                        found.add((fd.stat().st_dev, fd.stat().st_ino))
                except FileNotFoundError:
                    continue
            return found

        assert own_files(second)
        assert own_files(second).isdisjoint(own_files(first) | own_files(worker))


def test_a_pause_keeps_the_vmm_and_the_processes(own, box):
    job, vmm = start_job(box), vmm_of(own)
    for _ in range(2):
        box.act("pause")
        assert box.state == "paused"
        box.act("resume")
        assert box.sh(job) == "alive\n"
    assert vmm_of(own) == vmm


def test_each_save_keeps_what_came_before_it(own, box):
    job = start_job(box)
    for turn in range(3):
        box.sh(f"echo {turn} >/dev/shm/turn{turn}; echo {turn} >~/turn{turn}")
        box.act("suspend")
        assert own.footprint.vms() == []
        box.act("wake")
    box.sh("sync; echo 3 >/proc/sys/vm/drop_caches", user="root")
    assert box.sh(f"{job}; cat /dev/shm/turn? ~/turn?").split() == ["alive", *"012012"]


@pytest.mark.parametrize("state", ["running", "paused"])
def test_a_restarted_worker_adopts_the_vm_and_can_save_it(own, box, state):
    job, vmm = start_job(box), vmm_of(own)
    if state == "paused":
        box.act("pause")
    own.kill("berth-vmm-worker")
    own.wait_ready()
    assert (box.state, box.sh(job), vmm_of(own)) == (state, "alive\n", vmm)

    box.act("suspend")
    box.act("wake")
    assert box.sh(job) == "alive\n"


def test_a_killed_vmm_is_reported_and_the_disk_boots_again_by_itself(own, box):
    box.sh("echo kept >~/note; sync")
    os.kill(vmm_of(own), signal.SIGKILL)
    recovery = await_recovery(box)
    assert recovery["reason"] == "vmm_exited"
    assert "kill" in recovery["message"].lower()

    job = start_job(box)
    box.act("suspend")
    box.act("wake")
    assert box.sh(f"{job}; cat ~/note") == "alive\nkept\n"


def test_a_vmm_that_refuses_an_image_fails_the_wake_with_its_reason(own, box):
    box.act("suspend")
    (image,) = own.footprint.pool.glob("**/image_*")
    state, manifest = image / "state", image / "manifest.json"
    whole_state, whole_manifest = state.read_bytes(), manifest.read_text()

    # The checksum is made to fit, so that only the VMM can tell.
    state.write_bytes(bytes(len(whole_state)))
    digest = hashlib.sha256(state.read_bytes()).hexdigest()
    manifest.write_text(json.dumps(json.loads(whole_manifest) | {"state_sha256": digest}))
    failed = box.act("wake", check=False)
    assert failed["state"] == "failed"
    message = failed["terminal_error"]["message"]
    assert "Firecracker refused PUT /snapshot/load" in message or "load of migration failed" in message
    assert (box.state, own.footprint.vms()) == ("suspended", [])

    state.write_bytes(whole_state)
    manifest.write_text(whole_manifest)
    box.act("wake")
    assert box.sh("echo back") == "back\n"


def test_a_vmm_that_hangs_fails_the_operation_and_can_be_deleted(own):
    own.down()
    own.up(env={"BERTH_WORKER_STEP_TIMEOUT": f"{scaled(5)}s"})
    with own.api.create() as box:
        vmm = vmm_of(own)
        os.kill(vmm, signal.SIGSTOP)
        failed = box.act("pause", check=False)
        assert failed["state"] == "failed"
        assert "in time" in failed["terminal_error"]["message"]
    assert not is_running(vmm)
    own.assert_no_leaks()


def test_an_emulated_kernel_shuns_cmpxchg16b_which_programs_still_have(box):
    if box.get()["accel"] != "tcg":
        pytest.skip("only the emulator gets that instruction wrong")
    assert "cx16" not in box.sh("grep ^flags /proc/cpuinfo").split()
    assert "x86-64-v2 (supported" in box.sh("/lib64/ld-linux-x86-64.so.2 --help")
