"""Sandboxes leave a host that is drained, full or lost, and the outside hears from one copy at a time."""

import itertools
import json
import os
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until
from support.api import assert_refused, start

COUNT = "n=0; until [ -e /dev/shm/enough ]; do echo $((n += 1)); nap; done; echo $n > /dev/shm/reached"

# Says a line on one connection for as long as that lasts, and then dials again.
CHATTER = "trap : PIPE; while :; do while echo {name}; do nap; done > /dev/tcp/{host}/7000; nap; done 2> /dev/null"

site_numbers = itertools.count()


def start_loop(sandbox, script):
    """Its `nap` starts no process, which would keep an emulated guest busy."""
    prelude = "exec 9<> <(:); nap() { read -t 0.2 -u 9; :; }; "
    return start(sandbox, "exec bash -c " + shlex.quote(prelude + script))


class Listener:
    """A server that notes which host each line came from."""

    def __init__(self, fleet):
        self.name = f"listener-{next(site_numbers)}.test"
        self.site = fleet.internet.site(self.name)
        self.site.serve(7000, self._listen)
        self.policy = {"egress": {"default_action": "deny", "allow": [{"domain": self.name, "ports": [443, 7000]}]}}
        self._hosts = {host.outer_address: name for name, host in fleet.hosts.items()}
        self._heard = []

    def _listen(self, connection):
        host = self._hosts[connection.getpeername()[0]]
        for line in connection.makefile():
            self._heard.append((line.strip(), host))

    def heard(self, sandbox):
        return [host for name, host in list(self._heard) if name == sandbox.id]

    def hear_again(self, sandbox):
        """Returns the host that the latest line came from."""
        before = len(self.heard(sandbox))
        wait_until(lambda: len(self.heard(sandbox)) > before, "the sandbox to be heard")
        return self.heard(sandbox)[-1]

    def attract(self, sandbox):
        process = start_loop(sandbox, CHATTER.format(name=sandbox.id, host=self.name))
        self.hear_again(sandbox)
        return process

    def wait_for_silence(self):
        wait_until(lambda: self.site.closed == self.site.accepted, "every connection to be closed")


@pytest.fixture
def fleet(fleet):
    """Only host a is ever cordoned, and no test that does so also cuts it off."""
    yield fleet
    for node in fleet.nats:
        node.resume()
    if wait_until(lambda: host_state(fleet, "a"), "the API") == "cordoned":
        fleet.cli("host", "uncordon", "a", check=True)


def host_state(fleet, name):
    return fleet.api.get(f"/v1/hosts/{name}", expect=200).json["state"]


def drain(fleet, host, *options):
    done = fleet.cli("host", "drain", "--json", *options, host)
    assert done.stdout, done.stderr
    return done.returncode, {row["sandbox_id"]: row for row in json.loads(done.stdout)}


def upload(sandbox):
    """Leaves it running, with a checkpoint in the store."""
    sandbox.act("suspend")
    wait_until(lambda: sandbox.get()["uploaded_at"], "the upload")
    sandbox.act("wake")


class Count:
    """A process that counts, and a reader that misses and repeats nothing."""

    def __init__(self, sandbox, api):
        self.sandbox = sandbox
        self.events = api.events(f"{start_loop(sandbox, COUNT)}/events")
        self.first = self.events.until("stdout").bytes

    def finish(self):
        self.sandbox.sh("touch /dev/shm/enough")
        rest = self.events.output()
        assert rest.exit and rest.exit["exit_code"] == 0, rest.types[-3:]
        reached = int(self.sandbox.sh("cat /dev/shm/reached"))
        assert list(map(int, (self.first + rest.stdout).split())) == list(range(1, reached + 1))


def test_a_drain_keeps_a_process_counting_though_a_scheduler_dies(fleet):
    sandbox = fleet.create(on="a")
    pinned = fleet.create(host_labels={"host": "a"})
    count = Count(sandbox, fleet.apis[1])
    audit = fleet.apis[1].events(f"{sandbox.path}/audit")
    lifecycle = fleet.apis[1].events(f"{sandbox.path}/lifecycle-events")

    code, rows = drain(fleet, "a", "--dry-run")
    assert (code, rows[sandbox.id]["status"], rows[pinned.id]["status"]) == (1, "movable", "blocked")
    assert "host=a" in rows[pinned.id]["reason"]
    assert (host_state(fleet, "a"), sandbox.get()["host"]) == ("ready", "a")

    # With the store held up, the scheduler that began the move is still in it when it is killed.
    first, second = fleet.schedulers
    second.kill()
    fleet.s3.pause()
    with ThreadPoolExecutor(1) as background:
        draining = background.submit(drain, fleet, "a")
        wait_until(lambda: f"{sandbox.id} is to leave" in first.log, "the move to begin")
        second.start()
        first.kill()
        fleet.s3.resume()
        code, rows = draining.result()
    assert (code, rows[sandbox.id]["status"], rows[pinned.id]["status"]) == (1, "moved", "blocked")
    record = sandbox.get()
    assert (record["state"], record["host"], record["recovery"]) == ("running", rows[sandbox.id]["destination"], None)
    assert (record["host"] != "a", host_state(fleet, "a"), pinned.sh("echo here")) == (True, "cordoned", "here\n")

    count.finish()
    sandbox.sh("echo after the move")
    records = [next(audit).data]
    while "echo after the move" not in json.dumps(records[-1]):
        records.append(next(audit).data)
    assert [later["prev_hash"] for later in records[1:]] == [earlier["hash"] for earlier in records[:-1]]
    fleet.cli("audit", "verify", sandbox.id, check=True)
    pause = sandbox.act("pause")
    assert any(pause["id"] in json.dumps(event.data) for event in lifecycle)
    for stream in audit, lifecycle:
        stream.close()

    pinned.delete()
    assert drain(fleet, "a") == (0, {})
    wait_until(lambda: not fleet.hosts["a"].footprint.vms(), "the old copy to be destroyed")


def test_a_suspended_sandbox_wakes_elsewhere_if_its_host_is_cordoned_or_full(fleet):
    sandbox = fleet.create(on="a")
    sandbox.sh("echo kept > /dev/shm/note")
    sandbox.act("suspend")
    fleet.cli("host", "cordon", "a", check=True)
    sandbox.act("wake")
    host = fleet.host_of(sandbox)
    assert host.name != "a"

    sandbox.act("suspend")
    assert (sandbox.sh("cat /dev/shm/note"), fleet.host_of(sandbox)) == ("kept\n", host)

    sandbox.act("suspend")
    host.worker.restart({"BERTH_WORKER_MAX_SANDBOXES": "1"})
    fleet.create(host_labels={"host": host.name})
    assert sandbox.sh("cat /dev/shm/note") == "kept\n"
    assert fleet.host_of(sandbox).name not in ("a", host.name)


def test_a_partitioned_host_loses_its_sandbox_and_only_one_copy_is_ever_heard(fleet):
    listener = Listener(fleet)
    for name in "kept", "revoked":
        fleet.api.post("/v1/secrets", {"name": f"failover-{name}", "value": f"the-{name}-secret"}, expect=201)
    grants = [{"secret": f"failover-{name}", "host": listener.name, "header": name} for name in ("kept", "revoked")]
    sandbox = fleet.create(on="a", network_policy=listener.policy | {"credentials": grants})
    unsaved = fleet.create(on="a", network_policy=listener.policy)

    def secrets_sent():
        sandbox.sh(f"curl -fsSk https://{listener.name}/")
        return {name for name in ("kept", "revoked") if f"the-{name}-secret" in str(listener.site.requests[-1].headers)}

    process = listener.attract(sandbox)
    listener.attract(unsaved)
    assert secrets_sent() == {"kept", "revoked"}
    sandbox.sh("echo before > /dev/shm/note")
    upload(sandbox)
    uploaded_at = sandbox.get()["uploaded_at"]
    sandbox.sh("echo after > /dev/shm/note")
    fleet.api.delete(f"{sandbox.path}/credentials/failover-revoked", expect=204)
    assert listener.hear_again(sandbox) == "a"

    old = fleet.hosts["a"]
    with fleet.api.events(f"{process}/events") as stream:
        old.partition()
        wait_until(lambda: sandbox.get()["host"] != "a", "the recovery")
        assert "was lost" in json.dumps(stream.until("error").data)
    record = sandbox.get()
    assert (record["recovery"]["reason"], record["recovery"]["checkpoint_at"]) == ("host_lost", uploaded_at)
    assert (host_state(fleet, "a"), len(old.footprint.vms())) == ("lost", 2)
    assert sandbox.sh("cat /dev/shm/note") == "before\n"
    assert secrets_sent() == {"kept"}
    wait_until(lambda: listener.heard(sandbox)[-1] == record["host"], "the new copy to be heard")

    code, rows = drain(fleet, "a", "--dry-run")
    assert (code, list(rows)) == (1, [unsaved.id])
    assert "no checkpoint" in rows[unsaved.id]["reason"]
    assert_refused(fleet.api.delete("/v1/hosts/a"), 409, "conflict")

    old.heal()
    assert listener.hear_again(unsaved) == "a"
    wait_until(lambda: len(old.footprint.vms()) == 1, "the old copy to be destroyed")
    wait_until(lambda: host_state(fleet, "a") == "ready", "the host to be back")
    assert (sandbox.get()["host"], unsaved.get()["recovery"], secrets_sent()) == (record["host"], None, {"kept"})
    assert [host for host, _ in itertools.groupby(listener.heard(sandbox))] == ["a", record["host"]]


def test_an_outage_of_the_bus_closes_egress_and_moves_nothing(fleet):
    listener = Listener(fleet)
    sandbox = fleet.create(on="b", network_policy=listener.policy)
    upload(sandbox)
    listener.attract(sandbox)
    sandbox.sh("echo unsaved > /dev/shm/note")
    losses = sum(scheduler.log.count("is lost") for scheduler in fleet.schedulers)

    # The outage must outlast the two terms after which a single host would be given up.
    ends_at = time.monotonic() + 2.2 * float(fleet.settings["host"]["lease"].removesuffix("s"))
    for node in fleet.nats:
        node.pause()
    listener.wait_for_silence()
    dialled = listener.site.accepted
    wait_until(lambda: time.monotonic() > ends_at, "the end of the outage")
    assert listener.site.accepted == dialled
    fleet.restore()

    assert listener.hear_again(sandbox) == "b"
    wait_until(lambda: sandbox.sh("cat /dev/shm/note") == "unsaved\n", "the API to be back")
    assert (sandbox.get()["host"], sandbox.get()["recovery"]) == ("b", None)
    assert sum(scheduler.log.count("is lost") for scheduler in fleet.schedulers) == losses


@pytest.mark.slow
def test_a_gateway_that_hangs_is_killed_and_its_sandboxes_stay(fleet):
    listener = Listener(fleet)
    sandbox = fleet.create(on="c", network_policy=listener.policy)
    upload(sandbox)
    listener.attract(sandbox)
    gateway = fleet.hosts["c"].gateway
    control = int(Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split()[0])
    os.kill(control, signal.SIGSTOP)
    listener.wait_for_silence()
    wait_until(lambda: not gateway.is_running, "the gateway to end")
    wait_until(lambda: any("host c has no gateway" in each.log for each in fleet.schedulers), "a scheduler to notice")

    gateway.start()
    assert (listener.hear_again(sandbox), sandbox.get()["recovery"]) == ("c", None)


@pytest.mark.slow
def test_a_host_that_is_given_up_brings_nothing_back(fleet):
    asleep, unsaved = fleet.create(on="c"), fleet.create(on="c")
    asleep.sh("echo kept > /dev/shm/note")
    asleep.act("suspend")
    wait_until(lambda: asleep.get()["uploaded_at"], "the upload")
    assert "not lost" in fleet.cli("host", "rm", "--force", "c").stderr

    fleet.hosts["c"].crash()
    wait_until(lambda: asleep.get()["host"] != "c", "the recovery")
    assert (asleep.state, asleep.sh("cat /dev/shm/note")) == ("suspended", "kept\n")
    asleep.delete()
    fleet.api.delete("/v1/hosts/c?force=true", expect=204)
    assert (fleet.cli("host", "ls", "-q").stdout.split(), fleet.api.sandboxes()) == (["a", "b"], [])

    fleet.hosts["c"].start()
    assert fleet.create(host_labels={"host": "c"}).sh("echo here") == "here\n"
    assert [fleet.api.get(gone.path).status for gone in (asleep, unsaved)] == [404, 404]
    wait_until(lambda: len(fleet.hosts["c"].footprint.vms()) == 1, "only the new sandbox to run there")


@pytest.mark.slow
def test_a_sandbox_that_no_host_takes_goes_on_where_it_was(fleet):
    sandbox = fleet.create(on="a")
    count = Count(sandbox, fleet.api)
    for name in "bc":
        fleet.hosts[name].worker.restart({"BERTH_STORE_SECRET_KEY": "mistaken"})
    code, rows = drain(fleet, "a")
    assert (code, rows[sandbox.id]["status"], sandbox.get()["host"]) == (1, "blocked", "a")
    assert "did not take it" in rows[sandbox.id]["reason"]
    count.finish()
