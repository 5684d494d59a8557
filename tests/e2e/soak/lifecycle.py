"""One sandbox's life, from create to delete. Every step checks its own result, and leaves the sandbox running."""

import contextlib

from .client import TryAgain

SITE = "soak.test"
SECRET = "soak"
SECRET_VALUE = "known-only-to-the-broker"
NOTE = "/home/user/note"
GRANT = {"secret": SECRET, "host": SITE, "header": "Authorization", "format": "{secret}", "allow_plaintext": True}
POLICY = {"egress": {"default_action": "deny", "allow": [{"domain": SITE}]}, "credentials": [GRANT]}
# Far less for an emulated guest to load than curl is.
PLAIN_REQUEST = rf"""
    exec 3<>/dev/tcp/{SITE}/80; printf 'GET / HTTP/1.1\r\nHost: {SITE}\r\nConnection: close\r\n\r\n' >&3
    read -t 60 -rd '' reply <&3; echo "$reply"
"""

# Of every hundred lifecycles, how many have each step. What makes a guest work is rare, since it is slow to emulate.
SHARES = {
    "files": 4,
    "command": 2.6,
    "egress": 2.6,
    "egress_by_tls": 0.3,
    "pause": 6,
    "suspend": 2.6,
    "snapshot": 2.6,
    "rollback": 2.6,
    "fork": 2.6,
    "clone": 0.6,
    "reboot": 0.3,
}
# The steps fall to one lifecycle in this many, so that they meet each other.
EVENTFUL_EVERY = 8
LAST_ACTIONS = {None: 88, "pause": 5, "kill": 3, "stop": 3, "suspend": 1}
STATES = {"pause": "paused", "suspend": "suspended", "stop": "stopped", "kill": "stopped"}


def draw_steps(random):
    if random.randrange(EVENTFUL_EVERY):
        return []
    steps = [step for step, share in SHARES.items() if random.random() < EVENTFUL_EVERY * share / 100]
    random.shuffle(steps)
    return steps


def serve_site(internet):
    def answer(handler):
        handler.reply("welcome" if handler.headers["Authorization"] == SECRET_VALUE else "stranger")

    internet.site(SITE).routes[""] = answer


class Lifecycle:
    """`done` counts the steps that have succeeded."""

    def __init__(self, api, random, done):
        self.api, self.random, self.done = api, random, done
        self.cleanup = contextlib.ExitStack()
        self.sandbox = self.note = None

    def live(self, steps):
        with self.cleanup:
            self.sandbox = self.own(self.api.create())
            self.done.add("create")
            for step in steps:
                getattr(self, step)()
                self.done.add(step)
            (last,) = self.random.choices(list(LAST_ACTIONS), LAST_ACTIONS.values())
            if last:
                self.act(last)
                self.done.add(last)

    def own(self, sandbox):
        self.cleanup.callback(self.delete, sandbox)
        return sandbox

    def delete(self, sandbox):
        self.api.operate("DELETE", sandbox.path)
        self.api.get(sandbox.path, expect=404)
        self.done.add("delete")

    def act(self, action):
        self.sandbox.act(action)
        state = self.sandbox.state
        assert state == STATES.get(action, "running"), f"{self.sandbox.id} is {state} after {action}"

    def check(self, sandbox):
        """It runs, was never booted behind our back, and has what was last written."""
        record = sandbox.get()
        assert (record["state"], record["recovery"]) == ("running", None), record
        if self.note:
            found = self.api.get(f"{sandbox.path}/files/content", params={"path": NOTE}, expect=200).body
            assert found == self.note, f"the file in {sandbox.id} is not what was written"

    def write(self):
        note = self.random.randbytes(self.random.choice((1, 4096, 70000)))
        self.api.put(f"{self.sandbox.path}/files/content", data=note, params={"path": NOTE}, expect=200)
        return note

    def files(self):
        self.note = self.write()
        self.check(self.sandbox)

    def command(self):
        word = self.random.randbytes(8).hex()
        result = self.sandbox.exec(["echo", word])
        assert (result.exit_code, result.stdout) == (0, f"{word}\n".encode()), result

    def fetch(self, *command):
        self.api.put(f"{self.sandbox.path}/network-policy", POLICY, expect=200)

        def attempt():
            result = self.sandbox.exec(command)
            assert b"stranger" not in result.stdout, "the request left without its secret"
            # A kill of the gateway, the broker or the bus may fail it.
            if b"welcome" not in result.stdout:
                raise TryAgain("guest's request failed", result)

        self.api.persist("a request from the guest", attempt)

    def egress(self):
        self.fetch("bash", "-c", PLAIN_REQUEST)

    def egress_by_tls(self):
        self.fetch("curl", "-sS", "--max-time", "120", f"https://{SITE}/")

    def pause(self):
        self.act("pause")
        self.act("resume")
        self.check(self.sandbox)

    def suspend(self):
        self.act("suspend")
        self.act("wake")
        self.check(self.sandbox)

    def reboot(self):
        self.act("stop")
        self.act("start")
        self.check(self.sandbox)

    def take_snapshot(self, kind):
        snapshot = self.sandbox.snapshot(snapshot_type=kind)
        self.cleanup.callback(self.api.delete, f"/v1/snapshots/{snapshot['id']}", expect=204)
        assert snapshot["id"] in [each["id"] for each in self.sandbox.snapshots()]
        return snapshot["id"]

    def snapshot(self):
        self.take_snapshot(self.random.choice(("full", "disk")))

    def rollback(self):
        self.note = self.note or self.write()
        snapshot = self.take_snapshot("full")
        self.write()
        self.sandbox.rollback(snapshot)
        self.check(self.sandbox)

    def fork(self):
        for child in [self.own(child) for child in self.sandbox.fork(self.random.choice((1, 1, 1, 2)))]:
            self.check(child)

    def clone(self):
        self.check(self.own(self.api.create(snapshot_id=self.take_snapshot("full"))))
