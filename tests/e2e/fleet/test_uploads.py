"""What a worker puts in the store of its sandboxes, and what becomes of them when the store fails."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from harness import wait_until
from support.lifecycle import Witness, failure
from support.sealing import Marker, bring_key


@pytest.fixture
def fleet(fleet):
    yield fleet
    fleet.restore()
    for name in fleet.hosts:
        wait_until(lambda name=name: fleet.api.post(f"/v1/hosts/{name}:uncordon", expect=200), f"host {name}")


def drain(fleet, sandbox, *options):
    """What has become of the sandbox. Its host is open again afterwards."""
    host = sandbox.get()["host"]
    done = fleet.cli("host", "drain", "--json", *options, host)
    fleet.api.post(f"/v1/hosts/{host}:uncordon", expect=200)
    assert done.stdout, done.stderr
    return next(row for row in json.loads(done.stdout) if row["sandbox_id"] == sandbox.id)


def objects(fleet, prefix):
    names = [""]
    while True:
        status, page = fleet.s3.request("GET", f"?marker={quote(names[-1], '')}&prefix={quote(prefix, '')}")
        assert status == 200, page
        names += re.findall(r"<Key>(.*?)</Key>", page.decode())
        if b"<IsTruncated>true" not in page:
            return set(names[1:])


def await_upload(sandbox, after=None):
    return wait_until(lambda: (at := sandbox.get()["uploaded_at"]) != after and at, "an upload", timeout=180)


def test_a_sealed_marker_is_in_no_file_or_blob_and_travels(fleet):
    tenant = fleet.new_tenant()
    key = bring_key(tenant)
    clear, secret = Marker(), Marker()
    twin, sandbox = fleet.create(on="b", env=clear.env), fleet.create(on="a", api=tenant, env=secret.env)
    for each, marker in (twin, clear), (sandbox, secret):
        marker.plant(each)
        each.act("suspend")
    await_upload(twin)
    hosts = [path for host in fleet.hosts.values() for path in (host.dir, host.footprint.run_dir)]
    assert clear.find(fleet.s3.data)
    assert secret.find(fleet.scratch, *hosts) == set()

    sandbox.act("wake")
    assert drain(fleet, sandbox)["status"] == "moved"
    sandbox.act("suspend")
    wait_until(lambda: not secret.find(*hosts), "both hosts to be rid of the marker")
    assert drain(fleet, sandbox)["status"] == "moved"
    tenant.post("/v1/encryption-key/withdraw", expect=200)
    assert "withdrawn" in failure(sandbox.act("wake", check=False))[1]
    tenant.post("/v1/encryption-key/restore", key, expect=200)
    assert secret.find(*hosts) == set()
    sandbox.act("wake")
    secret.assert_kept(sandbox)
    fleet.cli("audit", "verify", sandbox.id, api=tenant, check=True)

    sandbox.delete()
    wait_until(lambda: not objects(fleet, f"bundles/sandboxes/{sandbox.id}/"), "its bundles to be dropped")
    assert objects(fleet, f"bundles/sandboxes/{twin.id}/")


def test_a_store_that_hangs_or_is_corrupt_loses_nothing(fleet):
    fleet.hosts["a"].worker.restart({"BERTH_STORE_TIMEOUT": "3s"})
    sandbox = fleet.create(on="a")
    witness = Witness(sandbox)

    fleet.s3.pause()
    row = drain(fleet, sandbox)
    assert (row["status"], "blob store" in row["reason"]) == ("blocked", True), row
    sandbox.act("suspend")
    assert sandbox.get()["uploaded_at"] is None
    fleet.s3.resume()
    uploaded_at = await_upload(sandbox)

    before = objects(fleet, "chunks/")
    sandbox.sh("head -c 1M /dev/urandom > /dev/shm/noise")
    sandbox.act("suspend")
    await_upload(sandbox, after=uploaded_at)
    chunks = {name: fleet.s3.request("GET", f"/{name}")[1] for name in objects(fleet, "chunks/") - before}
    name, whole = max(chunks.items(), key=lambda chunk: len(chunk[1]))
    assert fleet.s3.request("PUT", f"/{name}", whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])[0] == 200
    row = drain(fleet, sandbox)
    assert (row["status"], "is corrupt" in row["reason"]) == ("blocked", True), row
    assert (sandbox.get()["host"], sandbox.get()["recovery"]) == ("a", None)

    assert drain(fleet, sandbox)["status"] == "moved"
    assert witness.is_alive


def test_a_running_sandbox_comes_back_from_its_checkpoint_with_its_newest_settings(fleet):
    host = fleet.hosts["c"]
    host.worker.restart({"BERTH_WORKER_CHECKPOINT_INTERVAL": "2s"})
    sandbox = fleet.create(on="c", network_policy={"egress": {"default_action": "allow"}})
    witness = Witness(sandbox)
    # The first of these may have been taken before the witness started, and the second cannot.
    await_upload(sandbox, after=await_upload(sandbox, after=sandbox.get()["uploaded_at"]))
    host.worker.restart()

    closed = {"egress": {"default_action": "deny"}}
    sandbox.api.put(f"{sandbox.path}/network-policy", closed, expect=200)
    sandbox.api.operate("PATCH", sandbox.path, {"metadata": {"changed": "later"}})
    uploaded_at = sandbox.get()["uploaded_at"]
    host.crash()
    record = wait_until(lambda: (found := sandbox.get())["host"] != "c" and found, "the recovery", timeout=180)
    assert (record["recovery"]["checkpoint_at"], record["metadata"]) == (uploaded_at, {"changed": "later"})
    assert re.search(r"checkpoint that was \d+ s old", record["recovery"]["message"])
    assert witness.is_alive
    assert sandbox.api.get(f"{sandbox.path}/network-policy", expect=200).json["egress"]["default_action"] == "deny"
    assert "host_lost" in [row.get("action") for row in sandbox.api.pages(f"{sandbox.path}/audit")]
    fleet.cli("audit", "verify", sandbox.id, check=True)


@pytest.mark.slow
def test_an_operation_that_was_under_way_on_a_lost_host_fails(fleet):
    sandbox = fleet.create(on="c")
    sandbox.act("suspend")
    await_upload(sandbox)
    fleet.s3.pause()
    accepted = sandbox.api.post(f"{sandbox.path}:checkpoint", expect=202).json
    fleet.hosts["c"].crash()
    fleet.s3.resume()
    wait_until(lambda: sandbox.get()["host"] != "c", "the recovery", timeout=180)
    ended = sandbox.api.get(f"/v1/operations/{accepted['operation_id']}", expect=200).json
    assert (ended["state"], "host c was lost" in failure(ended)[1]) == ("failed", True)


@pytest.mark.slow
def test_a_move_outlasts_restarts_of_both_workers(fleet):
    sandbox = fleet.create(on="a")
    witness = Witness(sandbox)
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(drain, fleet, sandbox)
        wait_until(lambda: sandbox.get()["uploaded_at"], "the move to begin")
        for host in fleet.hosts.values():
            host.worker.restart()
        draining.exception()
    assert (witness.is_alive, sandbox.get()["recovery"]) == (True, None)
    wait_until(lambda: sum(len(host.footprint.vms()) for host in fleet.hosts.values()) == 1, "one copy to be left")


@pytest.mark.slow
def test_a_move_keeps_each_state(fleet):
    sandboxes = {state: fleet.create(on="a") for state in ("paused", "stopped")}
    for sandbox, action in zip(sandboxes.values(), ("pause", "stop"), strict=True):
        sandbox.sh("echo kept > note")
        sandbox.act(action)
    assert drain(fleet, sandboxes["paused"])["status"] == "moved"
    for state, sandbox in sandboxes.items():
        assert (sandbox.state, sandbox.get()["host"] != "a") == (state, True)
        sandbox.act("resume" if state == "paused" else "start")
        assert sandbox.sh("cat note") == "kept\n"


@pytest.mark.slow
def test_memory_moves_only_between_hosts_with_the_same_cpu_baseline(fleet):
    baseline = {"BERTH_WORKER_CPU_BASELINE": "Nehalem"}
    fleet.hosts["a"].worker.restart(baseline)
    sandbox = fleet.create(on="a")
    assert "Nehalem" in sandbox.sh("grep 'model name' /proc/cpuinfo")
    witness = Witness(sandbox)
    assert drain(fleet, sandbox)["status"] == "blocked"
    fleet.hosts["c"].worker.restart(baseline)
    assert (drain(fleet, sandbox)["destination"], witness.is_alive) == ("c", True)
