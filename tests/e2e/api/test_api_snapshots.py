"""The routes for snapshots, rollback and forks. test_snapshots.py and test_fork.py check what these do to a guest."""

import contextlib

import pytest
from harness import Sandbox
from support.api import add_tenant, assert_refused, fresh_key, unknown

ODD_LABEL = "a b&c=\x1b\n%s/é"


@pytest.fixture(scope="module")
def box(api):
    with api.create(resources={"memory_mib": 256}) as sandbox:
        sandbox.sh("echo first > /dev/shm/note")
        yield sandbox


@pytest.fixture(scope="module")
def first(api, box):
    snapshot = box.snapshot(label=ODD_LABEL)
    yield snapshot
    api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)


@pytest.mark.parametrize(
    ("suffix", "body", "status", "field"),
    [
        ("/snapshots", {"snapshot_type": "memory"}, 400, "snapshot_type"),
        ("/snapshots", {"label": "x" * 257}, 400, "label"),
        ("/snapshots", {"label": "snap_00000000-0000-7000-8000-000000000000"}, 400, "label"),
        ("/snapshots", {"label": 1}, 422, "label"),
        (":rollback", {}, 422, "snapshot_name"),
        (":rollback", {"snapshot_name": ""}, 400, "snapshot_name"),
        (":rollback", {"snapshot_name": "a", "auto_restart": "yes"}, 422, "auto_restart"),
        (":fork", {"count": 0}, 400, "count"),
        (":fork", {"count": 101}, 400, "count"),
        (":fork", {"network_policy": {"egress": {"default_action": "maybe"}}}, 400, "egress.default_action"),
    ],
)
def test_a_bad_field_is_named(api, box, suffix, body, status, field):
    assert_refused(api.post(box.path + suffix, body), status, "invalid_request", field=field)


def test_a_snapshot_is_read_and_listed_the_same_everywhere(api, box, first):
    described = {"sandbox_id": box.id, "snapshot_type": "full", "state": "ready", "label": ODD_LABEL}
    assert (described | {"retention_tier": None, "template": "base"}).items() <= first.items()
    assert first["resources"] == box.get()["allocated"]
    assert first["size_bytes"] > 0 < first["standstill_us"]
    for prefix in (box.path, "/v1"):
        assert api.get(f"{prefix}/snapshots/{first['id']}", expect=200).json == first
        assert api.pages(f"{prefix}/snapshots", label=ODD_LABEL) == [first]
        assert_refused(api.get(f"{prefix}/snapshots/{unknown('snap')}"), 404, "not_found")
        assert_refused(api.get(f"{prefix}/snapshots/latest"), 400, "invalid_request", field="snapshot_id")
    for suffix in ("", f"/{first['id']}"):
        assert_refused(api.get(f"/v1/sandboxes/{unknown('sbx')}/snapshots{suffix}"), 404, "not_found")


def test_a_repeat_takes_and_deletes_once(api, box, first):
    key = fresh_key()
    made, again = (api.post(f"{box.path}/snapshots", {"snapshot_type": "disk"}, headers=key, expect=201) for _ in "12")
    assert made.json == again.json
    assert_refused(api.post(f"{box.path}/snapshots", {}, headers=key), 409, "idempotency_conflict")
    assert [snapshot for snapshot in box.snapshots(limit=1) if not snapshot["retention_tier"]] == [made.json, first]

    path = f"/v1/snapshots/{made.json['id']}"
    assert [api.delete(path, headers=key).status for _ in "12"] == [204, 204]
    assert (api.delete(path).status, api.get(path).status) == (404, 404)
    assert made.json not in box.snapshots()


def test_another_tenant_finds_no_snapshot(stack, box, first):
    stranger = add_tenant(stack)
    assert stranger.pages("/v1/snapshots") == []
    for reply in (
        stranger.get(f"{box.path}/snapshots"),
        stranger.get(f"/v1/snapshots/{first['id']}"),
        stranger.delete(f"/v1/snapshots/{first['id']}"),
        stranger.post("/v1/sandboxes", {"snapshot_id": first["id"]}),
        stranger.post(f"{box.path}/snapshots"),
        stranger.post(f"{box.path}:rollback", {"snapshot_name": first["id"]}),
        stranger.post(f"{box.path}:fork"),
    ):
        assert_refused(reply, 404, "not_found")


def test_a_rollback_takes_a_label_and_stops_by_default(box, first):
    box.sh("echo second > /dev/shm/note")
    assert box.rollback("no such label", check=False)["terminal_error_code"] == "not_found"
    assert box.act("rollback", {"snapshot_name": first["id"]})["result"]["state"] == "stopped"
    operation = box.rollback(ODD_LABEL)
    assert (operation["kind"], operation["result"]["state"]) == ("rollback_sandbox", "running")
    assert operation["result"]["controller_response"] == {"snapshot_id": first["id"]}
    assert box.sh("cat /dev/shm/note") == "first\n"


def test_spaces_checkpoint_and_switches(box):
    operation = box.act("checkpoint")
    newest = box.snapshots()[0]
    assert (operation["kind"], operation["result"]["state"]) == ("checkpoint_sandbox", "running")
    assert operation["result"]["controller_response"] == {"snapshot_id": newest["id"]}
    assert newest["label"].startswith(f"f-{newest['retention_tier']}-")
    for verb in ("enable", "disable"):
        assert box.act(f"{verb}_snapshots")["kind"] == f"{verb}_sandbox_snapshots"
        assert box.get()["rolling_snapshots"] == (verb == "enable")


def test_a_snapshot_makes_a_sandbox_of_its_own_size(api, box, first):
    origin = {"snapshot_id": first["id"]}
    for field, more in (("snapshot_id", {"template": "base"}), ("resources.vcpu", {"resources": {"vcpu": 2}})):
        assert_refused(api.post("/v1/sandboxes", origin | more), 400, "invalid_request", field=field)
    assert_refused(api.post("/v1/sandboxes", {"snapshot_id": unknown("snap")}), 404, "not_found")

    with api.create(**origin, resources={"memory_mib": 256}) as copy:
        assert (origin | {"parent_id": None, "recovery": None}).items() <= copy.get().items()
        assert copy.sh("cat /dev/shm/note") == "first\n"
        assert copy.snapshots() == []
        kept = copy.snapshot(snapshot_type="disk")
    assert copy.snapshots() == [kept]
    api.delete(f"/v1/snapshots/{kept['id']}", expect=204)
    assert_refused(api.get(f"{copy.path}/snapshots"), 404, "not_found")


def test_a_repeated_fork_gives_the_same_children(api, box):
    def fork(**fields):
        return api.post(f"{box.path}:fork", {"count": 2} | fields, headers=key)

    key = fresh_key()
    with contextlib.ExitStack() as cleanup:
        made = fork()
        assert made.status == 201, made
        children = [cleanup.enter_context(Sandbox(api, child["id"])) for child in made.json["sandboxes"]]
        assert [(child["state"], child["parent_id"]) for child in made.json["sandboxes"]] == [("running", box.id)] * 2
        assert fork().json == made.json
        assert_refused(fork(count=3), 409, "idempotency_conflict")
        listed = {sandbox["id"] for sandbox in api.pages("/v1/sandboxes") if sandbox["parent_id"] == box.id}
        assert listed == {child.id for child in children}
