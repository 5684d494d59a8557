"""What the worker records and keeps for a sandbox, checked as docs/audit.md says, with none of Berth's code."""

import hashlib
import json
import os
import signal
import subprocess

import pytest
from harness import scaled, wait_until
from support.lifecycle import SMALL_HOST, failure

ED25519_DER_PREFIX = "302a300506032b6570032100"
POLICY = {"egress": {"default_action": "deny", "allow": [{"domain": "audited.test"}]}}


def canonical(value, without):
    body = {name: member for name, member in value.items() if name != without}
    return json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def read_verified(stack, sandbox):
    page = stack.api.get(f"{sandbox.path}/audit", params={"limit": 1000}, expect=200).json
    records, seal = page["data"], page["seal"]
    assert [record["seq"] for record in records] == list(range(seal["first_seq"], seal["last_seq"] + 1))
    hashes = [hashlib.sha256(canonical(record, "hash")).hexdigest() for record in records]
    assert [record["hash"] for record in records] == hashes
    assert [record["prev_hash"] for record in records[1:]] == hashes[:-1]
    assert hashes[-1:] in ([], [seal["last_hash"]])
    assert seal["intact"]

    (key,) = stack.footprint.run_dir.glob("state/*/audit.pub")
    files = {
        "-inkey": bytes.fromhex(ED25519_DER_PREFIX + key.read_text()),
        "-sigfile": bytes.fromhex(seal["signature"]),
        "-in": canonical(seal, "signature"),
    }
    command = ["openssl", "pkeyutl", "-verify", "-pubin", "-keyform", "DER", "-rawin"]
    for option, content in files.items():
        (path := stack.scratch / f"seal{option}").write_bytes(content)
        command += [option, path]
    subprocess.run(command, check=True, capture_output=True)
    return records


def test_a_sandboxs_life_is_one_signed_chain_across_a_restart(net_stack, internet):
    internet.site("audited.test")
    sandbox = net_stack.api.create(network_policy=POLICY)
    sandbox.exec(["echo", 'é "quoted"\nline', "x" * 5000], env={"PRIVATE": "not-for-the-log"}, user="root")
    net_stack.kill("berth-vmm-worker")
    net_stack.wait_ready()
    sandbox.sh("curl -fs http://audited.test/path?token=not-for-the-log -o /dev/null; ! curl -fs http://other.test/")
    sandbox.exec(["bash", "-c", "echo stray >/dev/udp/198.51.100.9/9"])
    sandbox.act("kill")
    sandbox.act("pause", check=False)
    sandbox.delete()

    records = read_verified(net_stack, sandbox)
    assert records[0]["prev_hash"] == "0" * 64
    steps = [(r["action"], r["state"], bool(r["error"])) for r in records if r["kind"] == "lifecycle"]
    assert steps == [
        ("create", "running", False),
        ("kill", "stopped", False),
        ("pause", "stopped", True),
        ("delete", "deleted", False),
    ]
    echo, *others = (record for record in records if record["kind"] == "exec")
    assert (echo["command"][:2], echo["user"], echo["truncated"]) == (["echo", 'é "quoted"\\x0aline'], "root", True)
    assert len(others) == 2

    egress = [record for record in records if record["kind"] == "egress"]
    assert {("audited.test", "allow", "/path"), ("other.test", "deny", "/")} <= {
        (record["host"], record["verdict"], record["path"]) for record in egress
    }
    assert any(record["summary"] and "firewall" in record["reason"] for record in egress)
    assert "not-for-the-log" not in json.dumps([echo, *egress])


def test_a_placeholder_reaches_a_guest_that_slept_through_the_change(net_stack):
    api = net_stack.api
    api.post("/v1/secrets", {"name": "audited", "value": "a real value"}, expect=201)
    grant = {"secret": "audited", "host": "audited.test", "env": "KEY"}
    with api.create(env={"KEY": "own", "KEPT": "kept"}) as sandbox:
        sandbox.act("pause")
        api.put(f"{sandbox.path}/network-policy", POLICY | {"credentials": [grant]}, expect=200)
        assert sandbox.state == "paused"
        placeholder, kept = sandbox.sh("echo $KEY $KEPT").split()
        assert (placeholder.startswith("berth-placeholder-"), kept) == (True, "kept")

        api.put(f"{sandbox.path}/network-policy", POLICY | {"credentials": [grant, grant | {"env": "NEW"}]}, expect=200)
        same, new = sandbox.sh("echo $KEY $NEW").split()
        assert same == placeholder != new

        api.delete(f"{sandbox.path}/credentials/audited", expect=204)
        assert sandbox.sh("echo $KEY $NEW") == "own\n"
    api.delete("/v1/secrets/audited", expect=204)


@pytest.mark.slow
def test_a_policy_that_cannot_be_enforced_is_not_kept_and_old_records_are_pruned(make_stack):
    stack = make_stack(SMALL_HOST | {"BERTH_WORKER_AUDIT_RECORDS": "3"})
    api, sandbox = stack.api, stack.api.create(network_policy=POLICY, metadata={"version": 1})
    for _ in range(3):
        sandbox.exec(["true"])
    assert [record["seq"] for record in read_verified(stack, sandbox)] == [2, 3, 4]
    before = api.get(f"{sandbox.path}/network-policy", expect=200).json

    stack.down()
    stack.up(env={"BERTH_WORKER_STEP_TIMEOUT": f"{scaled(12)}s", "BERTH_WORKER_AUDIT_RETENTION": "2s"})
    sandbox.act("wake")
    gateway = stack.pid("berth-gateway")
    control = [p.pid for p in stack.footprint.processes() if p.name.startswith("berth-gateway") and p.pid != gateway]
    for pid in (gateway, *control):
        os.kill(pid, signal.SIGSTOP)
    try:
        policy = {"mode": "set", "policy": {"egress": {"default_action": "allow"}}}
        update = api.operate("PATCH", sandbox.path, {"network_policy": policy, "metadata": {}}, check=False)
    finally:
        for pid in (gateway, *control):
            os.kill(pid, signal.SIGCONT)
    assert "cannot enforce the policy" in failure(update)[1]
    assert api.get(f"{sandbox.path}/network-policy", expect=200).json == before
    assert sandbox.get()["metadata"] == {"version": 1}

    wait_until(lambda: read_verified(stack, sandbox) == [], "the records to be pruned")
    sandbox.delete()
    wait_until(lambda: api.get(f"{sandbox.path}/audit").status == 404, "the log to be removed")
