"""For each list of steps: how a sandbox comes to run it, and what it is afterwards."""

import os
import signal
import threading

from harness import wait_until
from rig import MEMORY_MIB, POLICY, WITH_MEMORY, WORKER
from support.crash import ON_DISK, Subject, side_by_side

WAYS_THERE = {"paused": "pause", "suspended": "suspend", "stopped": "kill"}


class Scene:
    """An action with no body. Each has one sandbox, which starts in `state` and is asked to end in `to`."""

    # What its operation says if it is meant to fail.
    fails_with = None

    def __init__(self, rig, row, state):
        self.rig, self.api, self.row = rig, rig.api, row
        self.state, self.to = state, row.get("to") or state
        self.variant = row.get("variant")

    def cast(self, count):
        subjects = self.rig.take_subjects(count)
        side_by_side(self._bring_to_state, subjects)
        return subjects

    def _bring_to_state(self, subject):
        self.prepare(subject)
        subject.flush()
        if action := WAYS_THERE.get(self.state):
            subject.act(action)
        subject.has_memory = self.state != "stopped"

    def prepare(self, subject):
        """While it still runs."""

    def request(self, subject):
        """The method, path and body."""
        return "POST", f"{subject.path}:{self.row['action']}", None

    def begin(self, subjects, threads):
        """No reply is waited for: the operations' records say what came of the requests."""
        for subject in subjects:
            threads.submit(self.api.request, *self.request(subject))

    def check_done(self, subject):
        subject.has_memory &= self.to in WITH_MEMORY
        self.rig.check(subject, self.to)

    def check_undone(self, subject):
        self.rig.check(subject, self.state)


class Wake(Scene):
    def check_undone(self, subject):
        """Once its image is loaded, it keeps its VM."""
        self.rig.check(subject, "paused" if subject.state == "paused" else self.state)


class Suspend(Scene):
    def check_undone(self, subject):
        """Its last step asks the broker whether to seal it, and can fail once it is suspended."""
        self.rig.check(subject, "suspended" if subject.state == "suspended" else self.state)


class Delete(Scene):
    def request(self, subject):
        return "DELETE", subject.path, None


class Create(Scene):
    def cast(self, count):
        self.body, note = {"network_policy": POLICY}, None
        if self.variant:
            (source,) = self.rig.take_subjects(1)
            self.body["snapshot_id"], note = source.snapshot(snapshot_type=self.variant)["id"], source.note
            source.flush()
            self.rig.spares.append(source)
        return [Subject(self.api, None, note, has_memory=self.variant == "full") for _ in range(count)]

    def request(self, subject):
        return "POST", "/v1/sandboxes", self.body

    def begin(self, subjects, threads):
        for subject in subjects:
            subject.adopt(self.api.request(*self.request(subject), expect=202).json["sandbox_id"])

    def check_done(self, subject):
        super().check_done(subject)
        assert subject.read("/etc/hostname").strip().endswith(subject.id[-12:].encode()), "it has another's identity"

    def check_undone(self, subject):
        self.rig.check(subject, "deleted")


class Update(Scene):
    def policy(self, subject):
        return self.api.get(f"{subject.path}/network-policy", expect=200).json["egress"]

    def prepare(self, subject):
        subject.policy = self.policy(subject)

    def request(self, subject):
        allowed = [*subject.policy["allow"], {"domain": f"n{len(subject.policy['allow'])}.test"}]
        return (
            "PUT",
            f"{subject.path}/network-policy",
            POLICY | {"egress": {"default_action": "deny", "allow": allowed}},
        )

    def check_done(self, subject):
        super().check_done(subject)
        assert len(self.policy(subject)["allow"]) == len(subject.policy["allow"]) + 1, "it has the old policy"

    def check_undone(self, subject):
        super().check_undone(subject)
        assert self.policy(subject) == subject.policy, "it has the new policy"


class Rolling(Scene):
    def check_done(self, subject):
        super().check_done(subject)
        assert subject.get()["rolling_snapshots"] == (self.row["action"] == "enable_snapshots")
        subject.act("disable_snapshots")


class Checkpoint(Scene):
    def check_done(self, subject):
        super().check_done(subject)
        (snapshot,) = subject.snapshots()
        self.rig.check_snapshot(snapshot, subject.note)

    def check_undone(self, subject):
        super().check_undone(subject)
        assert subject.snapshots() == []


class Snapshot(Checkpoint):
    def request(self, subject):
        return "POST", f"{subject.path}/snapshots", {"snapshot_type": self.variant}


class Rollback(Scene):
    def prepare(self, subject):
        subject.target, subject.old_note = subject.snapshot(snapshot_type=self.variant or "disk")["id"], subject.note
        subject.write_note()

    def request(self, subject):
        return "POST", f"{subject.path}:rollback", {"snapshot_name": subject.target, "auto_restart": bool(self.variant)}

    def check_done(self, subject):
        subject.note, subject.has_memory = subject.old_note, self.variant == "full"
        super().check_done(subject)


class Fork(Scene):
    def request(self, subject):
        return "POST", f"{subject.path}:fork", {"count": 1}

    def children(self, subject):
        listed = self.api.pages("/v1/sandboxes")
        return [Subject(self.api, each["id"], subject.note) for each in listed if each.get("parent_id") == subject.id]

    def check_done(self, subject):
        super().check_done(subject)
        (child,) = self.children(subject)
        self.rig.check(child, "running")

    def check_undone(self, subject):
        super().check_undone(subject)
        assert self.children(subject) == []


class Undo(Rollback):
    """A rollback that fails for another size, once it has made a disk."""

    fails_with = "resize it"

    def __init__(self, rig, row, state):
        super().__init__(rig, row | {"variant": "full"}, state)

    def cast(self, count):
        subjects = super().cast(count)
        for subject in subjects:
            self.api.operate("PATCH", subject.path, {"resources": {"memory_mib": 2 * MEMORY_MIB}})
        return subjects


class Diff(Scene):
    """It compares a snapshot with a copy of the present disk, and is no operation."""

    # Each boots a helper.
    one_at_a_time = threading.Lock()

    def prepare(self, subject):
        subject.target = subject.snapshot(snapshot_type="disk")["id"]
        subject.write_note()

    def request(self, subject):
        return "GET", f"{subject.path}/diff?from={subject.target}", None

    def check_done(self, subject):
        """The fault may have cut its request off, so this asks again."""
        with self.one_at_a_time:
            # Comparisons that were cut off can keep the tenant's helpers for longer than one request waits.
            for _ in range(5):
                reply = self.api.request(*self.request(subject), timeout=300)
                if reply.status != 429:
                    break
        assert reply.status == 200, reply
        changes = reply.json["data"]
        assert ON_DISK in [change["path"] for change in changes], changes
        super().check_done(subject)


class Unasked(Scene):
    """What befalls every sandbox on the host, so it has no others."""

    def cast(self, count):
        subjects = super().cast(count)
        self.rig.drop_spares()
        return subjects


class Loss(Unasked):
    def prepare(self, subject):
        subject.recovery = subject.get()["recovery"]

    def begin(self, subjects, threads):
        for vm in self.rig.stack.footprint.vms():
            os.kill(vm.pid, signal.SIGKILL)

    def check_done(self, subject):
        wait_until(lambda: subject.get()["recovery"] != subject.recovery, "its recovery", 180)
        subject.has_memory = False
        self.rig.check(subject, "running")

    check_undone = check_done


class Mend(Unasked):
    def begin(self, subjects, threads):
        self.rig.stack.kill(WORKER)


# By the action of a row.
ACTIONS = {
    "create": Create,
    "delete": Delete,
    "pause": Scene,
    "suspend": Suspend,
    "wake": Wake,
    "resume": Scene,
    "restore": Wake,
    "stop": Scene,
    "kill": Scene,
    "start": Scene,
    "update": Update,
    "recover": Loss,
    "snapshot": Snapshot,
    "checkpoint": Checkpoint,
    "enable_snapshots": Rolling,
    "disable_snapshots": Rolling,
    "rollback": Rollback,
    "fork": Fork,
}

# The lists outside the table, with the state that their sandboxes start in.
LISTS = {
    "lifecycle_load_child": (Fork, "running"),
    "lifecycle_start_child": (Fork, "running"),
    "lifecycle_lose_vm": (Loss, "running"),
    "lifecycle_mend_running": (Mend, "running"),
    "lifecycle_mend_paused": (Mend, "paused"),
    "lifecycle_undo": (Undo, "stopped"),
    "lifecycle_copy_live_disk": (Diff, "running"),
    "lifecycle_copy_still_disk": (Diff, "paused"),
}
