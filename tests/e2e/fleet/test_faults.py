"""Any one API, scheduler, broker or NATS node can die."""

import http.client
import itertools
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest
from harness import wait_until

SANDBOXES = 6
SECRETS_MAX = 200

VICTIMS = {
    "api": lambda fleet: fleet.api_servers[0],
    "scheduler": lambda fleet: fleet.schedulers[0],
    "broker": lambda fleet: fleet.brokers[0],
    "nats": lambda fleet: fleet.leader_of("owners"),
}


def when_available(api, method, path, expect):
    """While a node of the bus is dead, a mirror may take longer to find a live one than a request waits for it."""
    replies = wait_until(lambda: [r for r in [api.request(method, path)] if r.status != 503], f"{path} to be served")
    assert replies[0].status == expect, replies[0]


def persist(apis, path, body, expect):
    """As a client should: the same key each time, and the other API when one fails."""
    turns = itertools.cycle(apis)

    def attempt():
        try:
            reply = next(turns).post(path, body, headers={"Idempotency-Key": body["name"]})
        except (OSError, http.client.HTTPException):
            return None
        return None if reply.status == 503 else reply

    reply = wait_until(attempt, f"{body['name']} to be acknowledged")
    assert reply.status == expect, reply
    return reply.json


@pytest.mark.parametrize("kind", VICTIMS)
def test_nothing_acknowledged_is_lost_or_doubled(fleet, kind):
    victim = VICTIMS[kind](fleet)
    is_over = threading.Event()

    def create(name, apis=fleet.apis):
        return persist(apis, "/v1/sandboxes?wait=true", {"name": name}, 202)["operation"]["target_id"]

    def store_secrets():
        names = itertools.takewhile(lambda _: not is_over.is_set(), (f"{kind}-{n}" for n in range(SECRETS_MAX)))
        return [persist(fleet.apis, "/v1/secrets", {"name": name, "value": "v"}, 201)["id"] for name in names]

    with ThreadPoolExecutor(4) as threads:
        names = [f"{kind}-{n}" for n in range(SANDBOXES)]
        storing = threads.submit(store_secrets)
        try:
            creates = {name: threads.submit(create, name) for name in names}
            wait(creates.values(), return_when=FIRST_COMPLETED)
            victim.kill()
            acknowledged = {name: made.result() for name, made in creates.items()}
        finally:
            is_over.set()
    secrets = storing.result()

    survivor = fleet.apis[1]
    assert {name: create(name, [survivor]) for name in acknowledged} == acknowledged
    when_available(survivor, "GET", "/v1/sandboxes", 200)
    listed = survivor.pages("/v1/sandboxes")
    assert sorted((item["name"], item["id"]) for item in listed) == sorted(acknowledged.items())
    wait_until(lambda: all(sandbox.state == "running" for sandbox in survivor.sandboxes()), "all to run")
    assert sum(len(host.footprint.vms()) for host in fleet.hosts.values()) == SANDBOXES

    when_available(survivor, "GET", "/v1/secrets", 200)
    stored = [item["id"] for item in survivor.pages("/v1/secrets") if item["name"].startswith(f"{kind}-")]
    assert secrets
    assert sorted(stored) == sorted(secrets)
    for secret in secrets:
        when_available(survivor, "DELETE", f"/v1/secrets/{secret}", 204)


def test_commands_keep_working_through_an_election(fleet):
    sandbox = fleet.create()
    leader = fleet.leader_of("sandboxes")
    counter = "i=0; until [ -e /tmp/stop ]; do i=$((i + 1)); echo $i; sleep 0.05; done"
    with ThreadPoolExecutor(1) as thread:
        counting = thread.submit(sandbox.sh, f"touch /tmp/started; {counter}")
        sandbox.sh("until [ -e /tmp/started ]; do sleep 0.05; done")
        leader.kill()
        try:
            for turn in itertools.count(1):
                assert sandbox.sh("echo >> /tmp/turns; wc -l < /tmp/turns") == f"{turn}\n"
                if fleet.present_leader_of("sandboxes"):
                    break
        finally:
            sandbox.sh("touch /tmp/stop")
    counted = counting.result().split()
    assert counted == [str(number + 1) for number in range(len(counted))]
    for api in fleet.apis:
        assert [listed.id for listed in api.sandboxes()] == [sandbox.id]


@pytest.mark.slow
def test_a_nats_node_that_falls_silent_is_left(fleet):
    """As after a power cut: nothing closes its connections."""
    sandbox = fleet.create()
    fleet.leader_of("sandboxes").pause()
    for turn, host in enumerate(fleet.hosts):
        body = {"name": f"silent-{host}", "preferred_host": host}
        made = persist(fleet.apis[turn % 2 :], "/v1/sandboxes?wait=true", body, 202)
        assert made["operation"]["state"] == "succeeded"
    assert sandbox.sh("echo alive") == "alive\n"
    assert sandbox.get()["recovery"] is None
    assert [len(api.sandboxes()) for api in fleet.apis] == [4, 4]
