"""One of everything that a stack stores, and the checks that each is still whole."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from support.api import add_key, add_tenant, fresh_key, start
from support.lifecycle import Witness
from support.sealing import bring_key
from support.template import build

OPEN, SHUT = "upgrade-open.test", "upgrade-shut.test"
POLICY = {
    "egress": {"default_action": "deny", "allow": [{"domain": OPEN}]},
    "credentials": [{"secret": "token", "host": OPEN, "header": "Authorization", "format": "{secret}"}],
}
ON_DISK, IN_MEMORY = "/home/user/note", "/dev/shm/note"
DOCKERFILE = "FROM base\nRUN echo built >/etc/built"
# These follow use, or the clock.
CHANGING = {"updated_at", "expires_at", "last_used_at", "last_activity_at", "last_transition_at"}


def serve_site(internet):
    return internet.site(OPEN, SHUT)


def side_by_side(*jobs):
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(lambda job: job(), jobs))


def assert_covers(new, old, where):
    """A later release may add fields, and change none."""
    if isinstance(old, dict):
        for name in old.keys() - CHANGING:
            assert name in new, f"{where} has lost {name}"
            assert_covers(new[name], old[name], f"{where}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), f"{where} was {old}, and is {new}"
        for index, (now, then) in enumerate(zip(new, old, strict=True)):
            assert_covers(now, then, f"{where}[{index}]")
    else:
        assert new == old, f"{where} was {old!r}, and is {new!r}"


def read(sandbox, path):
    return sandbox.api.get(f"{sandbox.path}/files/content", params={"path": path}, expect=200).body


def daemon_of(sandbox):
    return sandbox.sh("sha256sum /proc/1/exe", user="root").split()[0]


def daemon_in(bin_dir):
    return hashlib.sha256((bin_dir / "berth-daemon").read_bytes()).hexdigest()


class Home:
    """A sandbox with a file on its disk, another in its memory, and a process."""

    def __init__(self, api, action=None):
        self.sandbox = api.create(network_policy=POLICY, env={"KEPT": "yes"}, metadata={"left": action or "running"})
        self.note = os.urandom(100_000)
        for path in (ON_DISK, IN_MEMORY):
            api.put(f"{self.sandbox.path}/files/content", data=self.note, params={"path": path}, expect=200)
        self.witness = Witness(self.sandbox)
        if action:
            self.sandbox.act(action)

    def check_disk(self, sandbox=None):
        assert read(sandbox or self.sandbox, ON_DISK) == self.note

    def check_memory(self, sandbox=None):
        self.check_disk(sandbox)
        assert read(sandbox or self.sandbox, IN_MEMORY) == self.note
        assert sandbox or self.witness.is_alive


class Estate:
    def __init__(self, stack, site):
        self.stack, self.site = stack, site
        self.tenant = add_tenant(stack, quota={"sandboxes": 20})
        self.locked = add_tenant(stack)
        bring_key(self.locked)
        self.viewer, self.revoked = add_key(self.tenant, "viewer"), add_key(self.tenant)
        self.tenant.delete(f"/v1/keys/{self.revoked.key_id}", expect=204)
        self.secret = os.urandom(16).hex()
        for client in (self.tenant, self.locked):
            client.post("/v1/secrets", {"name": "token", "value": self.secret}, expect=201)

        # All but the first two stay just as the earlier build left them, until wake_all().
        self.running, self.cycled, self.paused, self.suspended, self.stopped, self.sealed, _ = side_by_side(
            lambda: Home(self.tenant),
            lambda: Home(self.tenant, "suspend"),
            lambda: Home(self.tenant, "pause"),
            lambda: Home(self.tenant, "suspend"),
            lambda: Home(self.tenant, "stop"),
            lambda: Home(self.locked, "suspend"),
            lambda: build(self.tenant, "built", dockerfile=DOCKERFILE),
        )
        self.snapshots = {kind: self.running.sandbox.snapshot(snapshot_type=kind)["id"] for kind in ("full", "disk")}
        self.echo, self.echoed = start(self.running.sandbox, "cat", stdin=True), b""
        self.once = fresh_key()
        self.deleted = self.create_once()
        self.tenant.operate("DELETE", self.deleted)

        self.records = self.read_records()
        self.logs = self.read_logs()

    def create_once(self):
        accepted = self.tenant.post("/v1/sandboxes?wait=true", {}, headers=self.once, expect=202, timeout=300).json
        self.operation = f"/v1/operations/{accepted['operation_id']}"
        return f"/v1/sandboxes/{accepted['sandbox_id']}"

    def read_records(self):
        paths = ["/v1/keys", "/v1/secrets", "/v1/snapshots", "/v1/templates/built", self.operation]
        for home in (self.suspended, self.stopped):
            paths += [home.sandbox.path, f"{home.sandbox.path}/network-policy"]
        asked = [(self.tenant, path) for path in paths]
        asked += [(self.locked, "/v1/encryption-key"), (self.locked, self.sealed.sandbox.path)]
        found = {path: client.get(path, expect=200).json for client, path in asked}
        return found | {"quota": self.tenant.get("/v1/tenant", expect=200).json["quota"]}

    def read_logs(self):
        paths = (self.running.sandbox.path, self.stopped.sandbox.path, self.deleted)
        return {path: self.tenant.get(f"{path}/audit", params={"limit": 1000}, expect=200).json for path in paths}

    def check_records(self):
        # The API may be another, with another description.
        for client in (self.stack.api, self.tenant, self.locked, self.viewer, self.revoked):
            vars(client).pop("contract", None)
        assert_covers(self.read_records(), self.records, "")
        assert self.create_once() == self.deleted
        assert len(self.viewer.sandboxes()) == 5
        self.viewer.post("/v1/sandboxes", {}, expect=403)
        self.revoked.get("/v1/sandboxes", expect=401)
        self.locked.get(self.running.sandbox.path, expect=404)
        wait_until(lambda: self.tenant.get("/v1/tenant").json["held"]["sandboxes"] == 5, "the quota to count five")

    def check_logs(self):
        for path, log in self.read_logs().items():
            old = self.logs[path]["data"]
            assert old
            assert log["data"][: len(old)] == old
            self.stack.cli(
                "audit", "verify", path.rpartition("/")[2], env={"BERTH_API_KEY": self.tenant.key}, check=True
            )
            self.logs[path] = log

    def check_network(self, sandbox):
        asked = len(self.site.requests)
        answers = sandbox.sh(f"curl -sS https://{OPEN}/ http://{SHUT}/ 2>&1; echo $KEPT")
        assert answers.startswith(f"hello from {OPEN}"), answers
        assert "denied" in answers
        assert answers.endswith("yes\n")
        assert [request.headers["Authorization"] for request in self.site.requests[asked:]] == [self.secret]

    def check_process(self):
        """It takes input, and its output is all there from the start."""
        line = f"{os.urandom(8).hex()}\n".encode()
        self.tenant.post(f"{self.echo}/stdin", data=line, expect=204)
        self.echoed += line
        output = b""
        with self.tenant.events(f"{self.echo}/events") as events:
            while len(output) < len(self.echoed):
                if (event := next(events)).type == "stdout":
                    output += event.bytes
        assert output == self.echoed

    def check_running(self):
        self.running.check_memory()
        self.check_process()
        self.check_network(self.running.sandbox)
        assert self.running.sandbox.get()["recovery"] is None

    def check_cycled(self):
        self.cycled.check_memory()
        (child,) = self.cycled.sandbox.fork()
        with child:
            self.cycled.check_memory(child)
        self.cycled.sandbox.act("suspend")

    def check_sources(self):
        with self.tenant.create(template="built") as sandbox:
            assert read(sandbox, "/etc/built") == b"built\n"
        with self.tenant.create(snapshot_id=self.snapshots["full"]) as sandbox:
            self.running.check_memory(sandbox)

    def check_new_daemon(self):
        with self.tenant.create() as sandbox:
            assert daemon_of(sandbox) == daemon_in(self.stack.bin_dir)

    def check(self):
        self.check_records()
        side_by_side(self.check_running, self.check_cycled, self.check_sources, self.check_new_daemon)
        self.check_logs()

    def wake_all(self, daemon):
        """Uses up what check() leaves alone. A guest keeps that daemon until it boots again."""

        def wake(home):
            home.check_memory()
            assert daemon_of(home.sandbox) == daemon

        def boot():
            self.stopped.sandbox.act("start")
            self.stopped.check_disk()
            assert daemon_of(self.stopped.sandbox) == daemon_in(self.stack.bin_dir)

        def roll_back():
            self.running.sandbox.sh(f"rm {ON_DISK}")
            self.running.sandbox.rollback(self.snapshots["full"])
            wake(self.running)
            self.running.sandbox.rollback(self.snapshots["disk"])
            self.running.check_disk()

        sleepers = (self.paused, self.suspended, self.sealed)
        side_by_side(boot, roll_back, *(lambda home=home: wake(home) for home in sleepers))
        for home in (self.stopped, self.sealed):
            self.check_network(home.sandbox)
        self.check_logs()

    def remove(self):
        for client in (self.tenant, self.locked):
            for sandbox in client.sandboxes():
                sandbox.delete()
        for snapshot in self.snapshots.values():
            self.tenant.delete(f"/v1/snapshots/{snapshot}", expect=204)
        self.tenant.delete("/v1/templates/built", expect=204)
