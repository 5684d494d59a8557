"""States and actions, as docs/lifecycle.md describes them."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Sandbox, wait_until
from support.lifecycle import SMALL_HOST, Witness, await_operation, await_state, failure, sole_vm


@pytest.fixture(scope="module")
def module_host(make_module_stack):
    limits = {"BERTH_WORKER_MAX_SANDBOXES": "2", "BERTH_WORKER_MEMORY_MIB": "700", "BERTH_WORKER_RECOVERIES": "0"}
    return make_module_stack(SMALL_HOST | limits)


@pytest.fixture
def host(module_host):
    """A stack with room for two sandboxes, which each test must leave as it found it."""
    yield module_host
    for sandbox in module_host.api.sandboxes():
        sandbox.delete()
    module_host.assert_no_leaks()


def assert_not_running(sandbox, state):
    refusal = sandbox.api.post(f"{sandbox.path}/exec", {"command": ["true"]}, expect=409)
    assert (refusal.details["reason"], refusal.details["state"]) == ("sandbox_not_running", state)


@pytest.mark.nested
def test_actions_that_keep_memory(sandbox):
    witness = Witness(sandbox)
    impossible = None
    walk = [
        *((action, "running") for action in ("wake", "resume", "restore", "start")),
        *[("pause", "paused")] * 2,
        ("restore", impossible),
        ("start", impossible),
        ("resume", "running"),
        ("pause", "paused"),
        ("wake", "running"),
        ("pause", "paused"),
        *[("suspend", "suspended")] * 2,
        *((action, impossible) for action in ("pause", "resume", "start")),
        ("restore", "running"),
        ("suspend", "suspended"),
        ("wake", "running"),
    ]
    state = "running"
    for action, expected in walk:
        operation = sandbox.act(action, check=expected is not impossible)
        if expected is impossible:
            assert failure(operation) == ("failed_precondition", f"cannot {action} a sandbox that is {state}")
        else:
            state = expected
            assert operation["result"]["state"] == state
        assert sandbox.state == state
    assert witness.is_alive


@pytest.mark.nested
def test_stop_is_gentle_and_start_boots_the_disk_at_a_new_size(api, make_sandbox):
    sandbox = make_sandbox(env={"KEPT": "yes"}, metadata={"a": 1})
    identity = sandbox.sh("hostname; cat /etc/machine-id; echo $KEPT")
    witness = Witness(sandbox)
    script = "trap 'echo bye >farewell; exit' TERM; echo ready; sleep 600 & wait"
    with api.events(f"{sandbox.path}/commands", {"command": ["sh", "-c", script]}) as stream:
        stream.until("stdout")
        id_before = stream.last_id

    resize = {"resources": {"vcpu": 2, "memory_mib": 384}, "metadata": {"b": True}}
    assert failure(api.operate("PATCH", sandbox.path, resize, check=False))[0] == "failed_precondition"
    assert sandbox.get()["metadata"] == {"a": 1}
    api.operate("PATCH", sandbox.path, {"metadata": {"c": "x"}})
    assert sandbox.get()["metadata"] == {"c": "x"}

    sandbox.act("pause")
    for action in ("stop", "stop", "kill"):
        assert sandbox.act(action)["result"]["state"] == "stopped"
    assert_not_running(sandbox, "stopped")
    assert failure(sandbox.act("wake", check=False))[0] == "failed_precondition"
    assert api.get(f"{sandbox.path}/stats", expect=200).json["memory_current"] == 0
    assert {session["state"] for session in api.pages(f"{sandbox.path}/sessions")} == {"closed"}

    api.operate("PATCH", sandbox.path, resize)
    sandbox.act("start")
    assert sandbox.get()["resources"] == {"vcpu": 2, "memory_mib": 384, "disk_mib": None}
    assert sandbox.sh("nproc; cat farewell") == "2\nbye\n"
    assert 256 < int(sandbox.sh("free -m").split()[7]) <= 384
    assert sandbox.sh("hostname; cat /etc/machine-id; echo $KEPT") == identity
    assert not witness.is_alive
    with api.events(f"{sandbox.path}/commands", {"command": ["echo"]}) as stream:
        stream.until("stdout")
        assert stream.last_id >> 40 == (id_before >> 40) + 1


def test_every_wake_keeps_its_changes(sandbox):
    witness = Witness(sandbox)
    for i in range(5):
        sandbox.sh(f"echo {i} >file{i}; echo {i} >/dev/shm/file{i}")
        sandbox.act("suspend")
    assert sandbox.sh("cat file? /dev/shm/file?").split() == list("01234") * 2
    assert witness.is_alive
    assert sandbox.state == "running"


@pytest.mark.nested
@pytest.mark.parametrize("action", ["pause", "suspend"])
def test_the_first_command_after_a_wake_has_the_right_time(shared_sandbox, action):
    shared_sandbox.sh("date -s yesterday", user="root")
    shared_sandbox.act(action)
    before = time.time()
    assert before - 60 < int(shared_sandbox.sh("date +%s")) < time.time() + 60


def test_many_uses_make_one_wake(api, sandbox):
    sandbox.act("suspend")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: sandbox.sh(f"echo {i}"), range(8))) == [f"{i}\n" for i in range(8)]
    with api.events(f"{sandbox.path}/lifecycle-events") as stream:
        sandbox.delete()
        events = list(stream)
    assert [event.type for event in events] == ["operation.created", "operation.claimed", "operation.completed"] * 4
    assert [event.id for event in events] == list(range(1, 13))


def test_operations_run_in_order_and_their_queue_is_bounded(host):
    api, sandbox = host.api, host.api.create()
    vm = sole_vm(host)
    os.kill(vm.pid, signal.SIGSTOP)
    try:
        queued = [api.post(f"{sandbox.path}:{action}", expect=202).json for action in ("pause", "wake") * 16]
        assert api.post(f"{sandbox.path}:pause", expect=429).json["code"] == "rate_limited"
        deletion = api.delete(sandbox.path, expect=202).json
    finally:
        os.kill(vm.pid, signal.SIGCONT)
    assert [await_operation(api, each)["result"]["state"] for each in queued] == ["paused", "running"] * 16
    assert await_operation(api, deletion)["state"] == "succeeded"


@pytest.mark.parametrize("rival", ["create", "suspend", "wake"])
@pytest.mark.long
def test_a_delete_wins_every_race(host, rival):
    api = host.api
    for _ in range(20 if rival == "create" else 7):
        accepted = [api.post("/v1/sandboxes", {}, expect=202).json]
        sandbox = Sandbox(api, accepted[0]["sandbox_id"])
        if rival == "wake":
            sandbox.act("suspend")
        calls = [("DELETE", sandbox.path)] + ([] if rival == "create" else [("POST", f"{sandbox.path}:{rival}")])
        with ThreadPoolExecutor() as pool:
            deletion, *others = pool.map(lambda call: api.request(*call), calls)
        assert await_operation(api, deletion.json)["state"] == "succeeded"
        api.get(sandbox.path, expect=404)
        assert host.footprint.vms() == []
        assert all(reply.status in (202, 404) for reply in others)
        for each in accepted + [reply.json for reply in others if reply.status == 202]:
            assert await_operation(api, each)["terminal_error_code"] in (None, "not_found")
        api.get(sandbox.path, expect=404)


def test_a_create_that_fails_leaves_only_its_operation(host):
    api = host.api
    for template in ("absent", "base:v2", "base@sha256:000000000000"):
        assert failure(api.operate("POST", "/v1/sandboxes", {"template": template}, check=False))[0] == "not_found"

    # A new size boots, which leaves time to kill its VM.
    accepted = api.post("/v1/sandboxes", {"resources": {"memory_mib": 200}}, expect=202).json
    os.kill(sole_vm(host).pid, signal.SIGKILL)
    assert failure(await_operation(api, accepted))[0] == "operation_failed"
    api.get(f"/v1/sandboxes/{accepted['sandbox_id']}", expect=404)
    assert api.sandboxes() == []


def test_a_full_host_refuses_creates_wakes_and_starts(host):
    api = host.api
    suspended, stopped = api.create(), api.create()
    assert api.post("/v1/sandboxes", {}, expect=503).json["code"] == "capacity_unavailable"
    suspended.act("suspend")
    assert api.post("/v1/sandboxes", {"resources": {"memory_mib": 512}}, expect=503).json["retryable"]
    stopped.act("kill")
    first, _ = api.create(), api.create()
    assert len(api.sandboxes()) == 4

    assert failure(suspended.act("wake", check=False))[0] == "capacity_unavailable"
    assert failure(stopped.act("start", check=False))[0] == "capacity_unavailable"
    assert api.post(f"{suspended.path}/exec", {"command": ["true"]}, expect=503).json["code"] == "capacity_unavailable"
    assert (suspended.state, stopped.state) == ("suspended", "stopped")
    first.delete()
    assert suspended.sh("echo awake") == "awake\n"


@pytest.mark.long
def test_an_image_from_another_host_is_refused_and_its_disk_still_boots(host):
    sandbox = host.api.create()
    sandbox.sh("echo kept >file")
    sandbox.act("suspend")
    (manifest,) = host.footprint.pool.glob("**/image_*/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"cpu_model": "Another CPU"}))

    code, message = failure(sandbox.act("wake", check=False))
    assert code == "failed_precondition"
    assert "Another CPU" in message
    assert "Another CPU" in host.api.post(f"{sandbox.path}/exec", {"command": ["true"]}, expect=412).json["message"]
    assert sandbox.state == "suspended"
    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh("cat file") == "kept\n"


@pytest.mark.nested
@pytest.mark.long
def test_without_recovery_a_killed_vmm_fails_its_sandbox_and_start_boots_the_newest_disk(host):
    api, sandbox = host.api, host.api.create()
    sandbox.act("suspend")
    sandbox.sh("echo newer >file; sync")
    with api.events(f"{sandbox.path}/commands", {"command": ["sleep", "600"]}) as stream:
        stream.until("process_started")
        os.kill(sole_vm(host).pid, signal.SIGKILL)
        assert "failed" in stream.until("error").data["message"]

    await_state(sandbox, "failed")
    record = sandbox.get()
    assert (record["failure_code"], record["conditions"][0]["reason"]) == ("runtime_failure", "vmm_exited")
    assert_not_running(sandbox, "failed")
    assert failure(sandbox.act("wake", check=False))[0] == "failed_precondition"
    wait_until(lambda: not host.footprint.namespaces(), "the slot to go")

    sandbox.act("start")
    assert sandbox.sh("cat file") == "newer\n"
    assert sandbox.get()["failure_code"] is None
