"""Placement, and several APIs."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Sandbox, wait_until


def test_creates_spread_and_the_other_api_knows_them_at_once(fleet):
    hosts = Counter()
    for turn in range(6):
        maker, reader = fleet.apis[turn % 2], fleet.apis[1 - turn % 2]
        sandbox = Sandbox(reader, maker.create().id)
        looks = [
            lambda sandbox=sandbox: sandbox.state == "running",
            lambda sandbox=sandbox: sandbox.id in [listed.id for listed in sandbox.api.sandboxes()],
            lambda sandbox=sandbox: sandbox.sh("echo here") == "here\n",
        ]
        # Each comes first in its turn, before another has helped the API to catch up.
        assert all(look() for look in looks[turn % 3 :] + looks[: turn % 3])
        hosts[sandbox.get()["host"]] += 1
    assert set(hosts) == {"a", "b", "c"}


def test_labels_choose_the_host(fleet):
    east = fleet.create(host_labels={"zone": "east"}, preferred_host="b").get()
    assert (east["host"], east["host_labels"]) == ("a", {"zone": "east"})
    assert fleet.create(on="b", host_labels={"zone": "west"}).get()["host"] == "b"
    made = fleet.cli("create", "--host-label", "zone=west", "--host-label", "host=c", check=True).stdout.strip()
    assert Sandbox(fleet.api, made).get()["host"] == "c"

    refusal = fleet.api.post("/v1/sandboxes", {"host_labels": {"zone": "east", "host": "c"}}, expect=412)
    assert "no host has all the labels" in refusal.text


@pytest.mark.parametrize(
    "fields",
    [{"host_labels": {"zone": "a b"}}, {"host_labels": {"a=b": "c"}}, {"preferred_host": "a.>"}],
)
def test_malformed_placement_names_its_field(fleet, fields):
    assert fleet.api.post("/v1/sandboxes", fields, expect=400).details["field"] == next(iter(fields))


def test_races_never_overfill_a_host(fleet):
    """Host a has room for two. It is the only one in the east."""
    host = fleet.hosts["a"]
    host.worker.restart({"BERTH_WORKER_MEMORY_MIB": "256", "BERTH_WORKER_MEMORY_OVERCOMMIT_PERCENT": "200"})
    fleet.await_hosts()
    east = {"host_labels": {"zone": "east"}}

    def create(turn):
        return fleet.apis[turn % 2].post("/v1/sandboxes", east, params={"wait": "true"})

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(create, range(8)))
    assert Counter(reply.status for reply in replies) == {202: 2, 503: 6}
    for reply in replies:
        if reply.status == 503:
            assert reply.json["code"] == "capacity_unavailable"
            assert int(reply.headers["Retry-After"]) > 0
    parent, sleeper = fleet.api.sandboxes()
    wait_until(lambda: parent.state == sleeper.state == "running", "both to run")
    assert fleet.create(on="a").get()["host"] != "a"

    # One place, and a create, a fork and a wake that want it.
    sleeper.act("suspend")
    contenders = [
        lambda: create(0).status == 202,
        lambda: fleet.apis[1].post(f"{parent.path}:fork", {"count": 1}).status == 201,
        lambda: sleeper.act("wake", check=False)["state"] == "succeeded",
    ]
    with ThreadPoolExecutor(3) as threads:
        wins = list(threads.map(lambda contend: contend(), contenders))
    assert sum(wins) == 1
    wait_until(lambda: len(host.footprint.vms()) == 2, "the host to have two VMs")


def test_vcpus_fill_a_host_too(fleet):
    fleet.hosts["a"].worker.restart({"BERTH_WORKER_CPU_OVERCOMMIT_PERCENT": "1"})
    fleet.await_hosts()
    east = {"host_labels": {"zone": "east"}}
    first = fleet.create(**east)
    assert "1 of at most 1 vCPUs" in fleet.api.post("/v1/sandboxes", east, expect=503).text
    first.act("suspend")
    fleet.create(**east)
    assert "vCPUs" in first.act("wake", check=False)["terminal_error"]["message"]


def test_a_worker_leaves_and_joins_by_itself(fleet):
    worker = fleet.hosts["c"].worker
    worker.kill()
    assert fleet.create(on="c").get()["host"] != "c"
    worker.start({"BERTH_WORKER_LABELS": "gpu=none"})
    fleet.await_hosts()
    assert fleet.create(host_labels={"gpu": "none"}).get()["host"] == "c"
