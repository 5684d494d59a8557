"""Templates and snapshots in the blob store: on every host, after their own, and through the store's faults."""

import re

from harness import wait_until
from support.lifecycle import Witness, failure
from support.sealing import Marker, bring_key
from support.template import build, names


def objects(fleet, prefix):
    status, listing = fleet.s3.request("GET", f"?list-type=2&prefix={prefix.replace('/', '%2F')}")
    assert status == 200
    return re.findall("<Key>(.*?)</Key>", listing.decode())


def test_a_template_runs_on_every_host_and_outlives_any(fleet):
    api = fleet.new_tenant()
    build(api, "app", dockerfile="FROM base\nRUN cat /proc/sys/kernel/random/uuid >/built")
    seen = set()
    for name, host in fleet.hosts.items():
        with fleet.create(name, api=api, template="app") as sandbox:
            assert fleet.host_of(sandbox) is host
            seen.add(sandbox.sh("cat /built"))
    assert len(seen) == 1

    # Whichever built it, and whichever keeps the catalogue, is away in one of the rounds.
    for host in fleet.hosts.values():
        host.worker.kill()
        assert "app" in names(api)
        host.start()
    # A restart forgets what was fetched.
    fleet.hosts["a"].worker.kill()
    with fleet.create("b", api=api, template="app") as sandbox:
        assert sandbox.sh("cat /built") in seen
    fleet.hosts["a"].start()

    assert "app" not in names(fleet.api)
    api.delete("/v1/templates/app", expect=204)
    assert "app" not in names(api)


def test_a_snapshot_serves_and_is_deleted_without_its_host(fleet):
    host = fleet.hosts["a"]
    images = set(host.pool.glob("volumes/image_*"))
    with fleet.create("a", env={"KEPT": "yes"}) as origin:
        witness = Witness(origin)
        origin.sh("echo one >/dev/shm/note")
        snapshot = origin.snapshot()
    bundles = f"bundles/snapshots/{origin.id}/"
    assert len(objects(fleet, bundles)) == 1
    fleet.hosts["a"].worker.kill()

    fleet.new_tenant().post("/v1/sandboxes", {"snapshot_id": snapshot["id"]}, expect=404)
    witness.sandbox = copy = fleet.create("b", snapshot_id=snapshot["id"])
    assert fleet.host_of(copy).name == "b"
    assert copy.sh("cat /dev/shm/note; echo $KEPT") == "one\nyes\n"
    assert witness.is_alive

    fleet.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
    wait_until(lambda: not objects(fleet, bundles), "its bundle to be dropped")
    host.start()
    wait_until(lambda: set(host.pool.glob("volumes/image_*")) <= images, "its host to let go of it")
    fleet.api.get(f"/v1/snapshots/{snapshot['id']}", expect=404)


def test_a_sealed_snapshot_follows_its_sandbox_and_needs_the_key(fleet):
    api = fleet.new_tenant()
    key = bring_key(api)
    marker = Marker()
    sandbox = fleet.create("a", api=api, env=marker.env)
    marker.plant(sandbox)
    snapshot = sandbox.snapshot(label="planted")
    sandbox.sh("rm /root/note /dev/shm/note", user="root")
    assert marker.find(fleet.hosts["a"].dir)
    sandbox.act("suspend")
    assert marker.find(fleet.hosts["a"].dir, fleet.s3.data) == set()

    api.post("/v1/encryption-key/withdraw", expect=200)
    refused = api.post("/v1/sandboxes", {"snapshot_id": snapshot["id"]})
    assert (refused.status, refused.details["reason"]) == (409, "key_withdrawn")
    api.post("/v1/encryption-key/restore", key, expect=200)

    try:
        fleet.cli("host", "drain", "a", check=True)
    finally:
        fleet.cli("host", "uncordon", "a", check=True)
    assert fleet.host_of(sandbox).name != "a"
    sandbox.rollback("planted")
    marker.assert_kept(sandbox)
    api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)


def test_a_snapshot_that_the_store_refuses_fails_and_harms_nothing(fleet):
    fleet.hosts["a"].worker.restart({"BERTH_STORE_SECRET_KEY": "wrong"})
    sandbox = fleet.create("a")
    witness = Witness(sandbox)
    assert "HTTP 403 SignatureDoesNotMatch" in failure(sandbox.act("checkpoint", check=False))[1]
    assert sandbox.snapshots() == []
    assert witness.is_alive

    # Those of workers that other tests killed would hold the collection back.
    for notice in objects(fleet, "uploads/"):
        fleet.s3.request("DELETE", f"/{notice}")
    fleet.hosts["a"].worker.restart({"BERTH_STORE_COLLECT_INTERVAL": "0.1s"})
    collections = fleet.hosts["a"].worker.log.count("chunks in the blob store")
    digest = sandbox.sh("head -c 4M /dev/urandom >bulk; sha256sum bulk")
    first = sandbox.snapshot(snapshot_type="disk")
    # The collection that this starts meets the next upload, which needs the same pages.
    fleet.api.delete(f"/v1/snapshots/{first['id']}", expect=204)
    second = sandbox.snapshot(snapshot_type="disk")
    with fleet.create("b", snapshot_id=second["id"]) as copy:
        assert copy.sh("sha256sum bulk") == digest
    fleet.api.delete(f"/v1/snapshots/{second['id']}", expect=204)
    wait_until(lambda: fleet.hosts["a"].worker.log.count("chunks in the blob store") > collections, "a collection")
