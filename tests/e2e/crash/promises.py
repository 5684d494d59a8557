"""Clients that note each promise that a host makes them, and the check of those after its power was cut.

`note` takes a key and a JSON value, and the last value of each key counts.
"""

import itertools
import threading

from harness import Sandbox, wait_until
from support.crash import IN_MEMORY, ON_DISK, own_volumes


def write(sandbox, path, number):
    sandbox.api.put(f"{sandbox.path}/files/content", data=b"%d" % number, params={"path": path}, expect=200)


def read(sandbox, path):
    return int(sandbox.api.get(f"{sandbox.path}/files/content", params={"path": path}, expect=200).body)


def append_and_sync(api, note):
    sandbox = api.create()
    note("writer", sandbox.id)
    for number in itertools.count(1):
        sandbox.sh(f"echo {number} >>lines; sync lines .")
        note("lines", number)
        if number % 2:
            note(f"snapshot:{sandbox.snapshot(snapshot_type='full')['id']}", number)
        yield


def suspend_and_wake(api, note):
    sandbox = api.create()
    note("cycler", sandbox.id)
    for number in itertools.count(1):
        write(sandbox, f"{ON_DISK}{number}", number)
        sandbox.act("suspend")
        note("cycles", number)
        yield


def create_and_delete(api, note):
    while True:
        sandbox = api.create()
        note(f"sandbox:{sandbox.id}", "exists")
        name = sandbox.id[-12:]
        api.post("/v1/secrets", {"name": f"s{name}", "value": name}, expect=201)
        note(f"secret:s{name}", "exists")
        note(f"sandbox:{sandbox.id}", "either")
        sandbox.delete()
        note(f"sandbox:{sandbox.id}", "gone")
        yield


def get_busy(api, note, on_failure):
    """Returns once each client has been round. They go on until a call fails, and then call `on_failure`."""
    sleeper = api.create()
    write(sleeper, IN_MEMORY, 7)
    sleeper.act("suspend")
    note("sleeper", sleeper.id)

    def work(load, under_way):
        try:
            for _ in load(api, note):
                under_way.set()
        except Exception as failure:
            on_failure(failure)
            under_way.set()

    clients = {load: threading.Event() for load in (append_and_sync, suspend_and_wake, create_and_delete)}
    for client in clients.items():
        threading.Thread(target=work, args=client, daemon=True).start()
    for under_way in clients.values():
        under_way.wait()


def check_promises(api, notes):
    def of_kind(kind):
        return {key.partition(":")[2]: value for key, value in notes.items() if key.startswith(f"{kind}:")}

    def lines_of(sandbox):
        return [int(line) for line in sandbox.sh("cat lines").split()]

    def settled():
        states = {item["id"]: item["state"] for item in api.pages("/v1/sandboxes")}
        assert all(state in ("running", "suspended", "failed") for state in states.values()), states
        return states

    states = wait_until(settled, "every sandbox to settle", timeout=300)
    assert "failed" not in states.values(), api.pages("/v1/sandboxes")
    for sandbox_id, fate in of_kind("sandbox").items():
        assert fate in ("either", "exists" if sandbox_id in states else "gone"), sandbox_id
    assert set(of_kind("secret")) <= {secret["name"] for secret in api.pages("/v1/secrets")}

    writer, cycler, sleeper = (Sandbox(api, notes[role]) for role in ("writer", "cycler", "sleeper"))
    assert states[sleeper.id] == "suspended"
    assert read(sleeper, IN_MEMORY) == 7
    assert lines_of(writer)[: notes["lines"]] == list(range(1, notes["lines"] + 1))
    assert writer.get()["recovery"]["reason"] == "vmm_exited"
    for number in range(1, notes["cycles"] + 1):
        assert read(cycler, f"{ON_DISK}{number}") == number
    for snapshot_id, count in of_kind("snapshot").items():
        writer.rollback(snapshot_id)
        assert lines_of(writer) == list(range(1, count + 1))


def check_nothing_leaks(api, footprint):
    for sandbox in api.sandboxes():
        sandbox.delete()
    for snapshot in api.pages("/v1/snapshots"):
        api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)

    def is_clean():
        volumes = own_volumes(footprint.pool)
        leaked = volumes + footprint.vms() + footprint.namespaces() + footprint.cgroups()
        assert not leaked, leaked
        return True

    wait_until(is_clean, "the host to give everything back")
