"""A small host with fault points, and the sandboxes that the crash tests act on."""

import contextlib
import re
import subprocess

from harness import Sandbox, wait_until
from support.api import add_tenant
from support.crash import ON_DISK, Subject, grant_holders, own_volumes, side_by_side
from support.lifecycle import query_worker
from support.sealing import bring_key

WORKER = "berth-vmm-worker"
MEMORY_MIB = 128
LOG_SHOWN_BYTES = 8000
SETTINGS = {
    "BERTH_WORKER_WARM_POOL": "0",
    "BERTH_WORKER_DEFAULT_MEMORY_MIB": str(MEMORY_MIB),
    "BERTH_WORKER_DEFAULT_DISK_MIB": "2048",
    "BERTH_WORKER_POOL_RESERVE_MIB": "16",
    "BERTH_WORKER_IDLE_PAUSE": "1d",
    "BERTH_WORKER_STEP_TIMEOUT": "6m",
    "BERTH_WORKER_RECOVERIES": "100",
    "BERTH_WORKER_HELPERS": "8",
    "BERTH_UP_POOL_MIB": "4096",
}
# With a grant and a quota, the steps that ask the broker and the scheduler really do.
POLICY = {
    "egress": {"default_action": "deny", "allow": [{"domain": "api.test"}]},
    "credentials": [{"secret": "token", "host": "api.test"}],
}
QUOTA = {"sandboxes": 1000}
WITH_VM = ("running", "paused")
WITH_MEMORY = (*WITH_VM, "suspended")
VOLUME = re.compile(rb"(?:disk|image)_[0-9a-f-]{36}")


class Rig:
    def __init__(self, stack, points):
        self.stack = stack
        self.points = points
        self.api, self._other_api = (add_tenant(stack, quota=QUOTA) for _ in range(2))
        for api in self.api, self._other_api:
            api.post("/v1/secrets", {"name": "token", "value": "of no use"}, expect=201)
        bring_key(self._other_api)
        self.is_sealing = False
        self.spares = []

    def set_sealing(self, is_sealing):
        """Chooses between a tenant that has an encryption key and one that has none."""
        if is_sealing != self.is_sealing:
            self.drop_spares()
            self.api, self._other_api, self.is_sealing = self._other_api, self.api, is_sealing

    def query(self, query, *args):
        return query_worker(self.stack, query, *args)

    def take_subjects(self, count):
        """Running ones, each with a new note. Those that earlier tests left in good order are used again."""

        def provide(spare):
            if spare:
                return spare
            subject = Subject(self.api, self.api.create(network_policy=POLICY).id)
            subject.write_note()
            return subject

        return side_by_side(provide, [self.spares.pop() if self.spares else None for _ in range(count)])

    def keep_if_running(self, subject):
        """Its disk must still take writes. They are flushed, or they could meet the next test's full pool."""
        if self.api.get(subject.path).json.get("state") == "running":
            subject.write_note()
            subject.flush()
            self.spares.append(subject)

    def drop_spares(self):
        while self.spares:
            self.spares.pop().delete()
        self.check_books()

    def clear(self):
        """Deletes every snapshot, and every sandbox but the spares."""
        kept = {spare.id for spare in self.spares}
        side_by_side(Sandbox.delete, [each for each in self.api.sandboxes() if each.id not in kept])
        for snapshot in self.api.pages("/v1/snapshots"):
            self.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)

    def await_idle(self):
        unended = "SELECT id FROM operations WHERE ended_at_ms IS NULL"
        wait_until(lambda: not self.query(unended), "the operations to end", timeout=300)

    def check_disk(self, table, row_id, note):
        """Reads a disk that no VM has, as a boot would find it, which costs far less than the boot."""
        (row,) = self.query(f"SELECT {'facts' if table == 'sandboxes' else 'stored'} FROM {table} WHERE id = ?", row_id)
        disk = next(name for name in VOLUME.findall(row) if name.startswith(b"disk_")).decode()
        copy = self.stack.footprint.pool / f"copy-of-{row_id}"
        try:
            copy.touch()
            subprocess.run(["chattr", "+C", copy], check=True)
            subprocess.run(["cp", "--reflink=always", copy.parent / "volumes" / disk / "disk", copy], check=True)
            replay = subprocess.run(["e2fsck", "-p", "-E", "journal_only", copy], capture_output=True, text=True)
            assert replay.returncode in (0, 1), replay.stdout
            found = subprocess.run(["debugfs", "-R", f"cat {ON_DISK}", copy], capture_output=True, check=True).stdout
        finally:
            copy.unlink()
        assert found == note, f"the note on the disk of {row_id} is wrong"

    def is_put_away(self, subject):
        (facts,) = self.query("SELECT facts FROM sandboxes WHERE id = ?", subject.id)
        disks = [name.decode() for name in VOLUME.findall(facts) if name.startswith(b"disk_")]
        return not any((self.stack.footprint.pool / "volumes" / name).exists() for name in disks)

    def check(self, subject, state):
        """It is in that state, with its note. One that has memory is left running."""
        if state == "deleted":
            self.api.get(subject.path, expect=404)
            return
        assert subject.state == state, f"it is {subject.state}, and not {state}"
        if state not in WITH_VM and self.is_sealing:
            wait_until(lambda: self.is_put_away(subject), "its volumes to leave the host")
        if state == "stopped" and self.is_sealing:
            subject.act("start")
        if state in WITH_MEMORY or self.is_sealing:
            subject.check_note()
        else:
            self.check_disk("sandboxes", subject.id, subject.note)

    def check_snapshot(self, snapshot, note):
        has_memory = snapshot["snapshot_type"] == "full"
        if not has_memory and not self.is_sealing:
            self.check_disk("snapshots", snapshot["id"], note)
            return
        with Subject(self.api, self.api.create(snapshot_id=snapshot["id"]).id, note, has_memory=has_memory) as copy:
            copy.check_note()

    def check_books(self):
        """The kernel, the worker's database, the API, the broker and the quota all count the same things."""
        footprint = self.stack.footprint

        def agree():
            listed = {item["id"]: item["state"] for item in self.api.pages("/v1/sandboxes")}
            live = sum(state in WITH_VM for state in listed.values())
            for column in ("id FROM sandboxes", "sandbox_id FROM networks", "sandbox_id FROM environments"):
                assert set(self.query(f"SELECT {column}")) == set(listed), f"{column} differs from the list"
            snapshots = {item["id"] for item in self.api.pages("/v1/snapshots")}
            assert set(self.query("SELECT id FROM snapshots")) == snapshots, "the snapshots differ from the list"
            for column in ("id FROM claims", "key FROM outbox", "sandbox_id FROM withdrawals"):
                assert not self.query(f"SELECT {column}"), f"there is still some {column}"
            holders = grant_holders(self.stack.dir / "state/broker")
            assert holders == set(listed), f"the broker's grants differ in {holders ^ set(listed)}"

            rows = self.query("SELECT facts FROM sandboxes UNION ALL SELECT stored FROM snapshots")
            named = {name.decode() for row in rows for name in VOLUME.findall(row or b"")}
            found = set(own_volumes(footprint.pool))
            assert found <= named, f"leaked volumes: {found - named}"
            counts = [len(each) for each in (footprint.namespaces(), footprint.cgroups(), footprint.vms())]
            assert counts == [live] * 3, f"namespaces, cgroups and VMs: {counts}, for {live} sandboxes"

            held = self.api.get("/v1/tenant", expect=200).json["held"]
            assert (held["sandboxes"], held["memory_mib"]) == (len(listed), live * MEMORY_MIB), f"the quota: {held}"
            return True

        wait_until(agree, "the books to agree", timeout=30)

    @contextlib.contextmanager
    def trial(self, *, is_sealing=False):
        """Whatever goes wrong in the block, the next one starts on a sound host."""
        try:
            self.set_sealing(is_sealing)
            yield
            self.check_books()
        except BaseException:
            print(self.stack.log(WORKER)[-LOG_SHOWN_BYTES:])
            self.spares.clear()
            raise
        finally:
            self.points.release_all()
            self.stack.wait_ready()
            self.clear()
