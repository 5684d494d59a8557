"""A week of a long job, with minutes scaled to seconds."""

import threading

import pytest
from harness import wait_until
from support.lifecycle import SMALL_HOST, Witness, await_state, query_worker
from websockets.sync.client import connect

TIMERS = {
    "BERTH_WORKER_IDLE_PAUSE": "2s",
    "BERTH_WORKER_IDLE_TIMEOUT": "4s",
    "BERTH_WORKER_HISTORY": "5s",
    "BERTH_WORKER_SESSION_LIFE": "5s",
}


@pytest.fixture(scope="module")
def host(make_module_stack):
    return make_module_stack(SMALL_HOST | TIMERS)


def start(sandbox, script):
    body = {"command": ["sh", "-c", script], "start": True, "retain": True}
    return (
        f"{sandbox.path}/processes/" + sandbox.api.post(f"{sandbox.path}/commands", body, expect=201).json["process_id"]
    )


def let_a_day_pass(api):
    """As long as it takes a sandbox that nobody uses to be deleted for it."""
    idle = api.create(idle_timeout="4s", idle_action="delete")
    wait_until(lambda: api.get(idle.path).status == 404, "an idle sandbox to be deleted")


@pytest.mark.long
def test_a_week(host):
    api = host.api
    waiting, computing = api.create(), api.create()
    job = start(waiting, "mkfifo gate; read line <gate; echo result $line; exit 7")
    # No command is running here: only its use of the CPU shows that it works.
    computing.sh("setsid sh -c 'until [ -e enough ]; do :; done' >/dev/null 2>&1 &")
    unchanged = [sandbox.get()["updated_at"] for sandbox in (waiting, computing)]

    idle = api.create()
    witness = Witness(idle)
    await_state(idle, "paused")
    await_state(idle, "suspended")
    let_a_day_pass(api)
    assert [sandbox.get()["updated_at"] for sandbox in (waiting, computing)] == unchanged
    assert (waiting.state, computing.state) == ("running", "running")

    waiting.sh("echo 42 >gate")
    computing.sh("touch enough")
    for sandbox in (waiting, computing):
        await_state(sandbox, "suspended")
    assert host.footprint.vms() == []

    def tables_are_empty():
        tables = ("operations", "events", "sessions", "outbox")
        return all(query_worker(host, f"SELECT count(*) FROM {table}") == [0] for table in tables)

    wait_until(tables_are_empty, "history and sessions to be pruned")

    output = api.events(f"{job}/events").output()
    assert (output.stdout, output.exit["exit_code"]) == (b"result 42\n", 7)
    assert witness.is_alive


def test_a_reader_keeps_nothing_awake_and_misses_nothing(host):
    api = host.api
    with api.create() as sandbox:
        watch = api.post(f"{sandbox.path}/file-watch-sessions", {"path": "/tmp"}, expect=201).json["attach"]
        with api.events(watch["events_url"], key=watch["token"]) as stream:
            stream.until("attached")
            await_state(sandbox, "suspended")
            sandbox.sh("touch /tmp/later")
            assert stream.until("file_event").data["path"] == "/tmp/later"


def test_set_timeout_restarts_the_clock_and_wakes_nothing(host):
    api = host.api
    with api.create(idle_timeout="1h", idle_action="delete") as sandbox:
        created = sandbox.get()
        await_state(sandbox, "paused")
        longer = api.post(f"{sandbox.path}:set_timeout", {"timeout": "2h"}, expect=200).json
        assert longer["idle_timeout"] == "7200s"
        assert sandbox.get()["expires_at"] == longer["expires_at"] > created["expires_at"]
        assert sandbox.state == "paused"

        api.post(f"{sandbox.path}:set_timeout", {"timeout": "1s"}, expect=200)
        wait_until(lambda: api.get(sandbox.path).status == 404, "the sandbox to be deleted")


@pytest.mark.long
def test_egress_and_a_terminals_program_are_activity(host, internet):
    site = internet.site("busy.test")
    policy = {"egress": {"default_action": "deny", "allow": [{"ip": site.address}]}}

    def chatter(connection):
        while True:
            connection.sendall(b".")
            threading.Event().wait(0.5)

    site.serve(7, chatter)
    with host.api.create(network_policy=policy) as listening, host.api.create() as waiting:
        listening.exec(["bash", "-c", f"setsid cat </dev/tcp/{site.address}/7 >/dev/null 2>&1 &"])
        body = {"command": ["sh", "-c", "read line"]}
        attach = host.api.post(f"{waiting.path}/terminal-sessions", body, expect=201).json["attach"]
        url = host.url.replace("http", "ws", 1) + attach["url"]
        with connect(url, additional_headers={"Authorization": f"Bearer {attach['token']}"}) as terminal:
            terminal.recv()
            let_a_day_pass(host.api)
            assert (listening.state, waiting.state) == ("running", "running")
        listening.sh("pkill cat")
        await_state(listening, "suspended")
