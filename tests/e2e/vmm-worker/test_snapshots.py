"""Snapshots and rollback: what they hold, what they cost, and what survives damage and a killed worker."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from harness.footprint import is_running
from support.api import start
from support.lifecycle import Witness, failure, sole_vm
from support.snapshot import MIB, emptied_afterwards, exclusive_bytes, read_counter, start_counter, volumes

WORKER = "berth-vmm-worker"
SQLITE_WRITER = """
import os, sqlite3
db = sqlite3.connect("db")
db.executescript("CREATE TABLE t (n INTEGER PRIMARY KEY, v BLOB); CREATE INDEX by_v ON t (v)")
while True:
    with db:
        db.executemany("INSERT INTO t (v) VALUES (?)", [(os.urandom(500),) for _ in range(10)])
    print(flush=True)
"""
SQLITE_CHECK = """
import sqlite3
db = sqlite3.connect("db")
(verdict,) = db.execute("PRAGMA integrity_check").fetchone()
print(verdict, *db.execute("SELECT count(*) % 10, max(n) > 0 FROM t").fetchone())
"""


@pytest.fixture
def host(net_stack):
    """It has no warm pool, so every VM and volume is the test's."""
    with emptied_afterwards(net_stack):
        yield net_stack


@pytest.mark.nested
def test_memory_and_disk_agree_after_each_suspend_rollback_and_fork_under_heavy_writes(host):
    sandbox = host.api.create()
    start_counter(sandbox)
    before = read_counter(sandbox)
    snapshot = sandbox.snapshot()
    (child,) = sandbox.fork()
    assert read_counter(child) > before
    child.delete()

    sandbox.act("suspend")
    assert read_counter(sandbox) > before
    sandbox.sh("touch later")
    sandbox.rollback(snapshot["id"])
    assert read_counter(sandbox) > before
    assert sandbox.exec(["test", "-e", "later"]).exit_code == 1


@pytest.mark.nested
def test_each_snapshot_of_one_vm_costs_its_changes_and_stands_alone(host):
    sandbox = host.api.create()
    sandbox.sh("head -c 16M /dev/urandom >/dev/shm/large; echo 1 >/dev/shm/turn")
    first = sandbox.snapshot()
    older_images = volumes(host, "image_")
    host.kill(WORKER)
    host.wait_ready()
    digest = sandbox.sh("echo 2 >/dev/shm/turn; cksum /dev/shm/large")
    second = sandbox.snapshot()
    (image,) = volumes(host, "image_") - older_images
    assert second["size_bytes"] < 12 * MIB < first["size_bytes"]
    assert 0 < exclusive_bytes(image / "memory") <= second["size_bytes"]
    assert second["standstill_us"] > 0

    unfrozen = host.log(WORKER).count("pausing the VM")
    sandbox.sh("head -c 4M /dev/urandom >file")
    assert 4 * MIB <= sandbox.snapshot(snapshot_type="disk")["size_bytes"] <= 1.2 * 4 * MIB + MIB
    assert sandbox.snapshot(snapshot_type="disk")["size_bytes"] <= MIB
    assert host.log(WORKER).count("pausing the VM") == unfrozen

    host.api.delete(f"/v1/snapshots/{first['id']}", expect=204)
    sandbox.delete()
    copy = host.api.create(snapshot_id=second["id"])
    host.api.delete(f"/v1/snapshots/{second['id']}", expect=204)
    copy.act("suspend")
    assert copy.sh("cat /dev/shm/turn; cksum /dev/shm/large; ls") == f"2\n{digest}"


def test_a_sleeping_sandbox_is_copied_without_waking(host):
    sandbox = host.api.create()
    witness = Witness(sandbox)
    for action, state in (("pause", "paused"), ("suspend", "suspended")):
        sandbox.sh(f"echo {state} >/dev/shm/note")
        sandbox.act(action)
        sandbox.snapshot(label=state)
        (child,) = sandbox.fork()
        assert (sandbox.state, child.sh("cat /dev/shm/note")) == (state, f"{state}\n")
        child.delete()

    sandbox.rollback("suspended", auto_restart=False)
    assert sandbox.state == "stopped"
    assert "stopped" in host.api.post(f"{sandbox.path}/snapshots", {}, expect=412).json["message"]
    sandbox.rollback("paused")
    assert (witness.is_alive, sandbox.sh("cat /dev/shm/note")) == (True, "paused\n")


def test_a_disk_that_the_guest_will_not_freeze_is_copied_in_a_pause(host):
    sandbox = host.api.create()
    ioctl = "perl -e 'open R, \"</\"; ioctl R, {}, 0 or die $!'"
    sandbox.sh(ioctl.format("0xC0045877"), user="root")
    assert sandbox.snapshot(snapshot_type="disk")["state"] == "ready"
    sandbox.sh(ioctl.format("0xC0045878"), user="root")
    assert sandbox.sh("echo well >note && sync && cat note") == "well\n"


def test_a_rollback_raises_the_epoch_and_repeats_no_command(host):
    api, sandbox = host.api, host.api.create()
    process = start(sandbox, "mkfifo /dev/shm/in; echo before; exec cat 0<>/dev/shm/in")
    with api.events(f"{process}/events") as events:
        events.until("stdout")
        sandbox.snapshot(label="then")
        sandbox.sh("echo undone >/dev/shm/in")
        stale = events.until("stdout")

    with ThreadPoolExecutor() as pool:
        doomed = pool.submit(api.post, f"{sandbox.path}/exec", {"command": ["sh", "-c", "touch ran; sleep 600"]})
        wait_until(lambda: sandbox.sh("ls") == "ran\n")
        sandbox.rollback("then")
        assert (doomed.result().status, doomed.result().details["reason"]) == (409, "sandbox_restarted")
    assert sandbox.sh("echo 'another line' >/dev/shm/in; ls") == ""

    with api.events(f"{process}/events", last_event_id=stale.id) as events:
        again = events.until("stdout")
    assert again.bytes.startswith(b"before\n")
    assert again.id >> 40 > stale.id >> 40


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(20 * MIB)
        file.write(b"damage")


@pytest.mark.nested
def test_a_damaged_snapshot_is_refused_by_name_and_an_older_one_serves(host):
    sandbox = host.api.create()
    sandbox.sh("echo old >/dev/shm/note")
    sandbox.snapshot(label="old")
    sandbox.sh("echo new >/dev/shm/note")

    for prefix, name, damage, named in (
        ("disk_", "disk", lambda path: os.truncate(path, MIB), "disk file is truncated"),
        ("image_", "state", lambda path: os.truncate(path, 9), "state file is truncated"),
        ("image_", "memory", overwrite, "memory file is corrupt"),
    ):
        older = volumes(host, prefix)
        snapshot_id = sandbox.snapshot()["id"]
        (volume,) = volumes(host, prefix) - older
        damage(volume / name)
        for operation in (
            sandbox.rollback(snapshot_id, check=False),
            host.api.operate("POST", "/v1/sandboxes", {"snapshot_id": snapshot_id}, check=False),
        ):
            code, message = failure(operation)
            assert (code, snapshot_id in message, named in message) == ("failed_precondition", True, True), message
        assert host.api.get(f"{sandbox.path}/snapshots/{snapshot_id}", expect=200).json["state"] == "failed"

    # The next one does not build on the damage.
    older = volumes(host, "image_")
    sandbox.snapshot()
    (image,) = volumes(host, "image_") - older
    with (image / "memory").open("rb") as file:
        assert os.pread(file.fileno(), 6, 20 * MIB) != b"damage"
    assert sandbox.sh("cat /dev/shm/note") == "new\n"
    sandbox.rollback("old")
    assert sandbox.sh("cat /dev/shm/note") == "old\n"


def kill_worker_during(host, work, has_begun, stalled=None):
    """Returns the work's result. `stalled` is a process that the work needs, and that is stopped until the kill."""
    worker = host.pid(WORKER)
    with ThreadPoolExecutor() as pool:
        with contextlib.ExitStack() as until_killed:
            if stalled:
                os.kill(stalled, signal.SIGSTOP)
                until_killed.callback(os.kill, stalled, signal.SIGCONT)
            result = pool.submit(work)
            while not has_begun() and not result.done():
                os.sched_yield()
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: host.pid(WORKER) not in (None, 0, worker), "another worker")
        host.wait_ready()
        return result.result()


@pytest.mark.nested
def test_a_killed_worker_finishes_a_snapshot_a_rollback_and_a_fork(host):
    sandbox = host.api.create()
    witness = Witness(sandbox)

    def more(prefix, count=1):
        before = volumes(host, prefix)
        return lambda: len(volumes(host, prefix) - before) >= count

    def roll_back():
        assert sandbox.rollback(snapshot["id"])["result"]["controller_response"]["snapshot_id"] == snapshot["id"]

    gateway = host.pid("berth-gateway")
    sandbox.sh("echo then | tee note >/dev/shm/note")
    sandbox.act("pause")
    snapshot = kill_worker_during(host, sandbox.snapshot, more("image_"), sole_vm(host).pid)
    assert sandbox.snapshots() == [snapshot]

    # Before the new VM is recorded, and then just after, which is when the old one is killed.
    sandbox.sh("echo now | tee note >/dev/shm/note")
    kill_worker_during(host, roll_back, more("disk_"), gateway)
    sandbox.sh("grep -q then note && echo now | tee note >/dev/shm/note")
    old_vm = sole_vm(host).pid
    kill_worker_during(host, roll_back, lambda: not is_running(old_vm))

    children = kill_worker_during(host, lambda: sandbox.fork(2), more("disk_", 2), gateway)
    assert witness.is_alive
    assert [each.sh("cat note /dev/shm/note") for each in (sandbox, *children)] == ["then\nthen\n"] * 3
    assert (len(host.api.sandboxes()), len(host.footprint.vms()), len(volumes(host, "disk_"))) == (3, 3, 4)
    with host.api.events(f"{sandbox.path}/lifecycle-events") as events:
        sandbox.delete()
        assert [event.type for event in events].count("operation.requeued") >= 3


@pytest.mark.slow
@pytest.mark.nested
def test_sqlite_is_sound_in_each_kind_of_copy(host):
    sandbox = host.api.create()
    writer = start(sandbox, 'exec python3 -c "$CODE"', env={"CODE": SQLITE_WRITER})
    with host.api.events(f"{writer}/events") as events:
        events.until("stdout")
    full, disk = sandbox.snapshot(), sandbox.snapshot(snapshot_type="disk")
    (child,) = sandbox.fork()

    def check(copy):
        copy.sh("pkill -KILL python3; sync; echo 1 >/proc/sys/vm/drop_caches", user="root")
        assert copy.exec(["python3", "-c", SQLITE_CHECK]).stdout == b"ok 0 1\n"

    sandbox.act("pause")
    check(child)
    for snapshot in (full, disk):
        sandbox.rollback(snapshot["id"])
        check(sandbox)
