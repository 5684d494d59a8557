"""VMMs that die or hang, images that are damaged or foreign, upgrades, and a full storage pool."""

import contextlib
import ctypes
import json
import mmap
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import Sandbox, scaled, wait_until

pytestmark = pytest.mark.long

MAP_NORESERVE = 0x4000
MIB = 1 << 20
SETTINGS = {
    "BERTH_WORKER_WARM_POOL": "0",
    "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256",
    "BERTH_WORKER_RECOVERIES": "0",
    "BERTH_UP_POOL_MIB": "2048",
}


@pytest.fixture(scope="module")
def lone(make_module_stack):
    """A stack with no warm pool, so that its one VMM is the one sandbox's, and where a lost VM stays lost."""
    return make_module_stack(SETTINGS)


@pytest.fixture
def victim(lone):
    with lone.api.create() as sandbox:
        yield sandbox
    lone.assert_no_leaks()


def the_vmm(stack):
    (vm,) = wait_until(stack.footprint.vms, "a VMM")
    return vm.pid


def volumes(stack, prefix):
    return sorted((stack.footprint.pool / "volumes").glob(f"{prefix}*"))


def btrfs(*arguments):
    return subprocess.run(["btrfs", *arguments], check=True, capture_output=True, text=True, timeout=120).stdout


def await_failure(sandbox):
    """The reason and the message."""
    wait_until(lambda: sandbox.state == "failed", "the sandbox to fail")
    (ready,) = (c for c in sandbox.get()["conditions"] if c["condition_type"] == "ready")
    return ready["reason"], ready["message"]


def failure_of(operation):
    assert operation["state"] == "failed"
    return operation["terminal_error"]["message"]


@contextlib.contextmanager
def worker_away(stack):
    """The supervisor is held, so that it starts no other worker until the block ends."""
    supervisor, worker = stack.pid("supervisor"), stack.pid("berth-vmm-worker")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(worker, signal.SIGKILL)
        yield
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: stack.pid("berth-vmm-worker") not in (None, 0, worker), "another worker")
    stack.wait_ready()


@pytest.mark.nested
def test_a_killed_vmm_fails_its_sandbox_with_the_cause(lone, victim):
    os.kill(the_vmm(lone), signal.SIGKILL)
    assert await_failure(victim) == ("vmm_exited", "the VMM was killed by signal 9")
    wait_until(lambda: not lone.footprint.namespaces() and not lone.footprint.cgroups(), "the slot to go")


def test_a_panic_while_the_worker_is_away_is_reported_after_a_flood_of_the_console(lone, victim):
    flood = "head -c 100000 /dev/zero | tr '\\0' x > /dev/ttyS0"
    victim.sh(flood, user="root")
    victim.sh("(sleep 2; echo c > /proc/sysrq-trigger) >/dev/null 2>&1 &", user="root")
    with worker_away(lone):
        wait_until(lambda: not lone.footprint.vms(), "the VMM to end")
    reason, message = await_failure(victim)
    assert reason == "kernel_panic"
    assert "sysrq triggered crash" in message


@pytest.mark.nested
def test_a_guest_that_reboots_ends_its_vmm(lone, victim):
    victim.api.post(
        f"{victim.path}/commands",
        {"command": ["sh", "-c", "sleep 0.2; echo b > /proc/sysrq-trigger"], "user": "root", "start": True},
        expect=201,
    )
    wait_until(lambda: not lone.footprint.vms(), "the VMM to end")
    wait_until(lambda: victim.state in ("stopped", "failed"), "the sandbox to end")


def image_is_cached(path):
    # ctypes needs a writable mapping, which must not count against a small host's memory.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | MAP_NORESERVE) as mapping:
        pages = ctypes.create_string_buffer(len(mapping) // mmap.PAGESIZE)
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(mapping)), pages) == 0
        return any(pages.raw)


@pytest.mark.nested
def test_a_suspended_sandbox_costs_no_memory_and_only_its_changes_in_space(lone, victim):
    victim.sh("head -c 4M /dev/urandom > file")
    victim.act("suspend")

    wait_until(lambda: not lone.footprint.vms() and not lone.footprint.cgroups(), "the VMM to go")
    (image,), (disk,) = volumes(lone, "image_"), volumes(lone, "disk_")
    wait_until(lambda: not image_is_cached(image / "memory") and not image_is_cached(disk / "disk"), "an empty cache")
    total, exclusive = map(int, btrfs("filesystem", "du", "--raw", image / "memory").splitlines()[1].split()[:2])
    assert 4 * MIB < exclusive < total / 2


def edit_manifest(**changes):
    def edit(image):
        manifest = image / "manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))

    return edit


DAMAGE = {
    'driver "other"': edit_manifest(driver="other"),
    'VMM version "0.1.0"': edit_manifest(vmm_version="0.1.0"),
    'CPU model "Other CPU"': edit_manifest(cpu_model="Other CPU"),
    "format 99": edit_manifest(format=99),
    "state file is truncated": lambda image: os.truncate(image / "state", 100),
}


@pytest.mark.nested
def test_a_foreign_or_truncated_image_is_refused_by_name_and_its_disk_boots_cold(lone, victim):
    victim.sh("echo kept > file")
    victim.act("suspend")
    (image,) = volumes(lone, "image_")
    whole = {path: path.read_bytes() for path in (image / "manifest.json", image / "state")}

    for named, damage in DAMAGE.items():
        damage(image)
        operation = victim.act("wake", check=False)
        assert named in failure_of(operation)
        assert operation["terminal_error_code"] == "failed_precondition"
        assert victim.state == "suspended"
        for path, content in whole.items():
            path.write_bytes(content)

    # The refusals did no harm.
    victim.act("wake")
    victim.act("suspend")
    (image,) = wait_until(lambda: len(found := volumes(lone, "image_")) == 1 and found, "the old image to go")
    os.truncate(image / "memory", MIB)
    assert "memory file is truncated" in failure_of(victim.act("wake", check=False))

    victim.act("stop")
    victim.act("start")
    assert victim.sh("cat file") == "kept\n"


def test_a_disk_smaller_than_the_image_is_refused_by_name(lone):
    operation = lone.api.operate("POST", "/v1/sandboxes", {"resources": {"disk_mib": 16}}, check=False)
    assert 'disk_mib is 16, but the template "base" needs at least' in failure_of(operation)
    Sandbox(lone.api, operation["target_id"]).delete()
    lone.assert_no_leaks()


@contextlib.contextmanager
def full_pool(stack):
    """Filled again after each commit, since that frees what earlier tests deleted."""
    pool = stack.footprint.pool
    hog = pool / "hog"

    def is_full():
        with hog.open("ab") as file, contextlib.suppress(OSError):
            while True:
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), 4 * MIB)
        is_settled = not btrfs("subvolume", "list", "-d", pool)
        btrfs("filesystem", "sync", pool)
        return is_settled and shutil.disk_usage(pool).free < 16 * MIB

    wait_until(is_full, "the pool to fill")
    try:
        yield
    finally:
        hog.unlink()


@pytest.mark.nested
def test_a_full_pool_says_no_space_loses_nothing_and_recovers(lone, victim):
    victim.sh("echo kept > /dev/shm/file")
    older, newer = victim.snapshot(), victim.snapshot(snapshot_type="disk")
    with lone.api.create() as doomed, full_pool(lone):
        for action in ("/snapshots", ":fork"):
            assert "no space" in lone.api.post(f"{victim.path}{action}", {}, expect=503).json["message"]
        assert "no space" in failure_of(victim.rollback(older["id"], check=False))
        assert (victim.snapshots(), len(lone.api.sandboxes())) == ([newer, older], 2)
        assert "no space" in failure_of(victim.act("suspend", check=False))
        assert victim.sh("cat /dev/shm/file") == "kept\n"

        creation = lone.api.operate("POST", "/v1/sandboxes", {}, check=False)
        assert "no space" in failure_of(creation)
        Sandbox(lone.api, creation["target_id"]).delete()
        doomed.delete()
        lone.api.delete(f"/v1/snapshots/{newer['id']}", expect=204)

    victim.rollback(older["id"])
    lone.api.delete(f"/v1/snapshots/{older['id']}", expect=204)
    victim.act("suspend")
    assert victim.sh("cat /dev/shm/file") == "kept\n"
    lone.api.create().delete()


@pytest.mark.nested
def test_a_hung_vmm_fails_the_operation_and_can_be_deleted(lone):
    """The last on this stack, whose steps it leaves short of time."""
    lone.down()
    lone.up(env={"BERTH_WORKER_STEP_TIMEOUT": f"{scaled(5)}s"})
    with lone.api.create() as sandbox:
        sandbox.act("pause")
        os.kill(the_vmm(lone), signal.SIGSTOP)
        assert "did not answer" in failure_of(sandbox.act("resume", check=False))
    lone.assert_no_leaks()


@pytest.mark.slow
def test_an_upgrade_remakes_the_template_and_older_sandboxes_carry_on(make_stack, pytestconfig):
    stack = make_stack(SETTINGS | {"BERTH_WORKER_WARM_POOL": "1"}, up=False)
    stack.bin_dir = Path(shutil.copytree(pytestconfig.option.bin_dir, stack.scratch / "bin"))
    stack.berth = stack.bin_dir / "berth"
    stack.up()

    # A pooled VM that dies is replaced.
    pooled = the_vmm(stack)
    os.kill(pooled, signal.SIGKILL)
    wait_until(lambda: [vm.pid for vm in stack.footprint.vms()] not in ([], [pooled]), "another pooled VM")

    running, suspended = stack.api.create(), stack.api.create()
    for sandbox in (running, suspended):
        sandbox.sh("echo kept > /dev/shm/file")
    suspended.act("suspend")
    (old,) = volumes(stack, "template_")

    with worker_away(stack), (stack.bin_dir / "berth-daemon").open("ab") as daemon:
        daemon.write(b"a newer release")
    assert len(volumes(stack, "template_")) == len(volumes(stack, "kernel_")) == 2
    with stack.api.create() as fresh:
        assert fresh.sh("echo new") == "new\n"

    running.act("suspend")
    wait_until(lambda: not old.exists(), "the old template to go with its last VM")
    for sandbox in (running, suspended):
        assert sandbox.sh("cat /dev/shm/file; ls /lib/modules/$(uname -r)/modules.dep >/dev/null") == "kept\n"
