"""Event streams through all that can come between a client and its command."""

import contextlib
import http.client
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until
from support.api import connect, start

MIB = 1024 * 1024
LINES = 40_000

# More than a sandbox of this size keeps of a command's output, and than all the buffers on the way.
FLOOD_BYTES = 28 * MIB
FLOOD = f"read _; exec head -c {FLOOD_BYTES} /dev/zero"


@pytest.fixture(scope="module")
def shared_sandbox(api):
    with api.create(resources={"memory_mib": 256}) as sandbox:
        yield sandbox


class Counter:
    """A command that prints the next LINES numbers for each line of input, and a client that checks them."""

    def __init__(self, sandbox):
        self.api = sandbox.api
        self.process = start(sandbox, f"n=0; while read _; do seq $((n + 1)) $((n += {LINES})); done", stdin=True)
        self.url = f"/v1/sessions/{self.process.rpartition('/')[2]}/events"
        self.events = self.api.events(self.url)
        self.expected, self.received, self.rounds, self.last_id = bytearray(), bytearray(), 0, 0

    def ask(self):
        self.api.post(f"{self.process}/stdin", data=b"\n", expect=204)
        self.expected += b"".join(b"%d\n" % (self.rounds * LINES + n + 1) for n in range(LINES))
        self.rounds += 1

    def take_one(self):
        event = next(self.events)
        assert event.type in ("attached", "process_started", "stdout"), event
        if event.type == "stdout":
            assert event.id > self.last_id
            self.last_id = event.id
            self.received += event.bytes

    def take_all(self):
        while len(self.received) < len(self.expected):
            self.take_one()
        assert self.received == self.expected

    def resume(self):
        self.events.close()
        self.events = self.api.events(self.url, last_event_id=self.last_id)

    def finish(self):
        self.take_all()
        self.api.post(f"{self.process}/stdin?close=true", expect=204)
        rest = self.events.output()
        assert (rest.stdout, rest.exit["exit_code"], "output_truncated" in rest.exit) == (b"", 0, False)


@pytest.mark.nested
@pytest.mark.parametrize("action", ["pause", "suspend"])
def test_a_stream_carries_on_after_a_sleep(shared_sandbox, action):
    counter = Counter(shared_sandbox)
    for _ in range(2):
        counter.ask()
        shared_sandbox.act(action)
        counter.ask()
        counter.take_all()
    counter.finish()


@pytest.mark.parametrize("service", ["berth-vmm-worker", "nats-server"])
def test_a_stream_and_an_exec_carry_on_across_a_restart(stack, shared_sandbox, service):
    counter = Counter(shared_sandbox)
    shared_sandbox.sh("rm -f gate runs; mkfifo gate")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shared_sandbox.sh, "echo ran >> runs; cat gate runs")
        wait_until(lambda: shared_sandbox.exec(["test", "-e", "runs"]).exit_code == 0, "the exec to start")
        counter.ask()
        stack.kill(service)
        stack.wait_ready()
        counter.ask()
        shared_sandbox.sh("echo opened > gate")
        assert waiting.result() == "opened\nran\n"
    counter.finish()


def test_a_client_resumes_after_a_restart_of_the_api(stack, shared_sandbox):
    counter = Counter(shared_sandbox)
    counter.ask()
    while not counter.received:
        counter.take_one()
    stack.kill("berth-api")
    stack.wait_ready()
    counter.ask()
    with contextlib.suppress(StopIteration, http.client.IncompleteRead, ConnectionError, ValueError):
        counter.take_all()
    counter.resume()
    counter.finish()


def test_a_named_reader_takes_over_its_own_hold(api, shared_sandbox):
    flood = start(shared_sandbox, FLOOD, stdin=True)
    path = f"{flood}/events?reader_id=00000000000000ab"
    with api.events(path) as abandoned:
        api.post(f"{flood}/stdin", data=b"\n", expect=204)
        first = abandoned.until("stdout")
        rest = api.events(path, last_event_id=first.id).output()
    assert (len(first.bytes) + len(rest.stdout), rest.exit["exit_code"]) == (FLOOD_BYTES, 0)
    for malformed in ("ab", "0" * 16, "g" * 16):
        assert api.get(f"{flood}/events?reader_id={malformed}", expect=400).details == {"field": "reader_id"}


def test_a_client_may_drop_and_resume_after_every_event(shared_sandbox):
    counter = Counter(shared_sandbox)
    counter.ask()
    while len(counter.received) < len(counter.expected):
        size = len(counter.received)
        while len(counter.received) == size:
            counter.take_one()
        counter.resume()
    counter.finish()


@pytest.mark.slow
def test_a_stalled_reader_loses_nothing_and_a_waiting_one_wakes_nothing(api, shared_sandbox, make_sandbox):
    """Both take longer than a guest keeps a hold that is not renewed, so they share the wait."""
    flood = start(shared_sandbox, FLOOD, stdin=True)
    stalled = api.events(f"{flood}/events")
    api.post(f"{flood}/stdin", data=b"\n", expect=204)

    sleeper = make_sandbox()
    shell = api.post(f"{sleeper.path}/commands", {"command": ["cat"], "start": True, "stdin": True}, expect=201).json
    with api.events(shell["attach"]["events_url"]) as waiting:
        waiting.until("process_started")
        sleeper.act("suspend")
        comments = [waiting.reply.stream.readline() for _ in range(6)]
        assert comments == [b": keep-alive\n", b"\n"] * 3
        assert sleeper.state == "suspended"
        sleeper.delete()
        assert waiting.until("error").data["retryable"] is False

    assert "state" not in api.get(flood, expect=200).json
    output = stalled.output()
    assert (len(output.stdout), output.exit["exit_code"], "resync_required" in output.types) == (FLOOD_BYTES, 0, False)


@pytest.mark.slow
def test_a_reader_that_hangs_up_lets_the_command_finish(api, shared_sandbox):
    flood = start(shared_sandbox, FLOOD, stdin=True)
    with api.events(f"{flood}/events") as events:
        api.post(f"{flood}/stdin", data=b"\n", expect=204)
        events.until("stdout")
    wait_until(lambda: api.get(flood, expect=200).json.get("exit_code") == 0, "the command to finish")
    with api.events(f"{flood}/events", last_event_id=events.last_id) as late:
        assert late.until("resync_required").data["reason"] == "cursor_out_of_window"


def test_a_revoked_session_closes_its_stream_and_a_stop_ends_the_others(api, sandbox):
    process = start(sandbox, "exec sleep 600")
    session_id = process.rpartition("/")[2]
    with api.events(f"/v1/sessions/{session_id}/events") as by_session, api.events(f"{process}/events") as by_process:
        api.delete(f"{sandbox.path}/sessions/{session_id}", expect=200)
        assert by_session.until("closed").data["reason"] == "revoked"
        sandbox.act("kill")
        error = by_process.until("error").data
        assert (error["code"], error["retryable"]) == ("conflict", False)
        assert error["details"]["reason"] == "sandbox_not_running"


def memory_kib(pid):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


@pytest.mark.plain(reason="a sanitizer's own memory would be counted")
def test_a_thousand_idle_streams_fit_in_64_mib_and_go_with_their_clients(stack, api, shared_sandbox):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    process = start(shared_sandbox, "read line; echo $line", stdin=True)
    request = f"GET {process}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.key}\r\n\r\n".encode()
    pid = stack.pid("berth-api")
    descriptors_before, kib_before = len(os.listdir(f"/proc/{pid}/fd")), memory_kib(pid)

    with contextlib.ExitStack() as cleanup:
        streams = []
        for _ in range(1000):
            connection = cleanup.enter_context(connect(api.url))
            connection.sendall(request)
            streams.append(cleanup.enter_context(connection.makefile("rb")))
            assert b"event: process_started\n" in streams[-1]
        assert memory_kib(pid) - kib_before < 64 * 1024
    wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) <= descriptors_before, "the hang-ups to be noticed", 10)
    api.post(f"{process}/stdin", data=b"still here\n", expect=204)
    assert api.events(f"{process}/events").output().stdout == b"still here\n"
