"""Any service may be killed at any moment, and the host may be taken down: sandboxes live on, and nothing leaks."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import SERVICES, Sandbox, wait_until
from support.lifecycle import SMALL_HOST, Witness, await_operation, query_worker, sole_vm
from support.snapshot import await_recovery

WORKER = "berth-vmm-worker"


@pytest.fixture(scope="module")
def module_host(make_module_stack):
    return make_module_stack(SMALL_HOST)


@pytest.fixture
def host(module_host):
    yield module_host
    module_host.wait_ready()
    for sandbox in module_host.api.sandboxes():
        sandbox.delete()
    module_host.assert_no_leaks()


def restart(host, service):
    host.kill(service)
    host.wait_ready()


def test_sandboxes_outlive_every_service(host):
    running, paused, suspended = (Witness(host.api.create()) for _ in range(3))
    for service in SERVICES:
        paused.sandbox.act("pause")
        suspended.sandbox.act("suspend")
        restart(host, service)
        states = [each.sandbox.state for each in (running, paused, suspended)]
        assert states == ["running", "paused", "suspended"], service
        assert all(each.is_alive for each in (running, paused, suspended)), service
        host.api.create().delete()


@pytest.mark.nested
def test_a_new_worker_finishes_what_was_accepted(host):
    api = host.api
    created = api.post("/v1/sandboxes", {}, expect=202).json
    restart(host, WORKER)
    assert await_operation(api, created)["state"] == "succeeded"
    sandbox = Sandbox(api, created["sandbox_id"])
    witness = Witness(sandbox)

    for actions in (["suspend"], ["restore"], ["pause", "suspend", "wake"]):
        accepted = [api.post(f"{sandbox.path}:{action}", expect=202).json for action in actions]
        restart(host, WORKER)
        assert [await_operation(api, each)["terminal_error"] for each in accepted] == [None] * len(actions)
    assert witness.is_alive

    deletion = api.delete(sandbox.path, expect=202).json
    restart(host, WORKER)
    assert await_operation(api, deletion)["state"] == "succeeded"
    api.get(sandbox.path, expect=404)


@pytest.mark.long
def test_a_vmm_that_ended_while_no_worker_ran_comes_back(host):
    sandbox = host.api.create()
    worker = host.pid(WORKER)
    os.kill(worker, signal.SIGSTOP)
    os.kill(sole_vm(host).pid, signal.SIGKILL)
    restart(host, WORKER)
    assert await_recovery(sandbox)["reason"] == "vmm_exited"


def test_a_revocation_outlives_the_worker(host):
    api, sandbox = host.api, host.api.create()
    kept, revoked = (api.post(f"{sandbox.path}/commands", {"command": ["echo"]}, expect=201).json for _ in range(2))
    api.delete(f"{sandbox.path}/sessions/{revoked['session_id']}", expect=200)
    restart(host, WORKER)
    assert api.get(revoked["attach"]["events_url"], key=revoked["attach"]["token"]).status in (401, 403)
    assert api.events(kept["attach"]["events_url"], key=kept["attach"]["token"]).output().stdout == b"\n"


@pytest.mark.nested
@pytest.mark.long
def test_down_and_up_keep_files_and_processes_even_if_the_bus_forgets(host):
    running, paused, stopped = (host.api.create() for _ in range(3))
    witnesses = [Witness(sandbox) for sandbox in (running, paused)]
    running.sh("echo disk >file; echo memory >/dev/shm/file")
    paused.act("pause")
    stop = stopped.act("stop")

    host.down()
    (store,) = host.dir.glob("state/*/jetstream")
    shutil.rmtree(store)
    host.up()

    expected = {running.id: "suspended", paused.id: "suspended", stopped.id: "stopped"}
    wait_until(lambda: {item["id"]: item["state"] for item in host.api.pages("/v1/sandboxes")} == expected, "the list")
    assert wait_until(lambda: host.api.get(f"/v1/operations/{stop['id']}", expect=200)).json == stop
    assert host.footprint.vms() == []
    assert running.sh("cat file /dev/shm/file") == "disk\nmemory\n"
    assert all(witness.is_alive for witness in witnesses)


@pytest.mark.slow
def test_200_creates_and_deletes_leave_nothing(host):
    def create_and_delete(number):
        with host.api.create() as sandbox:
            if action := {0: "pause", 1: "suspend"}.get(number % 20):
                sandbox.act(action)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create_and_delete, range(200)))
    assert host.api.sandboxes() == []
    host.assert_no_leaks()
    for table in ("sandboxes", "environments", "sessions", "outbox"):
        assert query_worker(host, f"SELECT count(*) FROM {table}") == [0]
