"""The routes for commands, exec, input and processes."""

import hashlib
import random
import re

import pytest
from support.api import assert_refused, fresh_key, start, unknown

MIB = 1024 * 1024


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


def create(box, *argv, **fields):
    return box.api.post(f"{box.path}/commands", {"command": list(argv), **fields}, expect=201).json


def attach(api, command, **options):
    return api.events(command["attach"]["events_url"], key=command["attach"]["token"], **options)


@pytest.mark.parametrize("route", ["commands", "exec"])
def test_what_is_over_a_limit_is_refused_by_name(api, box, route):
    for field, fields in [
        ("command", {"command": []}),
        ("command", {"command": ["true"] * 4097}),
        ("command", {"command": ["true", "x" * 131070, "x" * 131071]}),
        ("cwd", {"cwd": "/" * 4097}),
        ("user", {"user": "u" * 65}),
        ("env", {"env": {"NOT-A-NAME": ""}}),
        ("env", {"env": {f"V{i}": "" for i in range(257)}}),
        ("timeout", {"timeout": "10ms"}),
        ("pty", {"pty": {"cols": 65536, "rows": 1}}),
    ]:
        reply = api.post(f"{box.path}/{route}", {"command": ["true"]} | fields)
        assert_refused(reply, 400, "invalid_request", field=field)
    assert_refused(api.post(f"{box.path}/{route}", {}), 422, "invalid_request", field="command")


def test_the_largest_command_runs(box):
    argv = ["sh", "-c", "echo $# ${#V7}"] + ["x" * 64] * 4093
    argv[-1] += "x" * (262144 - sum(map(len, argv)))
    env = {f"V{i}": "v" * 8190 for i in range(8)}
    assert box.exec(argv, env=env).stdout == b"4092 8190\n"
    assert attach(box.api, create(box, *argv, env=env)).output().stdout == b"4092 8190\n"


def test_exec_gives_output_and_exit(box):
    script = 'printf "%s|%s|%s\\377" "$PWD" "$(id -un)" "$V"; echo err >&2; exit 3'
    result = box.exec(["sh", "-c", script], cwd="/tmp", user="root", env={"V": "$x 'y'"})
    assert (result.stdout, result.stderr) == (b"/tmp|root|$x 'y'\xff", b"err\n")
    assert (result.exit_code, result.status, result.json["output_truncated"]) == (3, "exited", False)

    killed = box.exec(["sh", "-c", "kill -TERM $$"])
    assert (killed.exit_code, killed.status, killed.json["signal"]) == (143, "signaled", 15)
    late = box.exec(["sleep", "600"], timeout="0.2s")
    assert (late.exit_code, late.status) == (124, "timed_out")
    assert box.exec(["no-such-program"]).exit_code == 127
    assert box.exec(["cat"], stdin=True).exit_code == 0


def test_exec_makes_no_session(api, box):
    before = api.pages(f"{box.path}/sessions")
    box.sh("true")
    assert [session["id"] for session in api.pages(f"{box.path}/sessions")] == [session["id"] for session in before]


def test_exec_feeds_input_while_it_reads_output(api, box):
    data = random.Random(1).randbytes(1_500_000)
    assert box.exec(["cat"], input=data).stdout == data
    assert box.exec(["head", "-c", "5"], input=data).stdout == data[:5]
    reply = api.post(f"{box.path}/exec", {"command": ["cat"], "stdin_base64": "not base64"})
    assert_refused(reply, 400, "invalid_request", field="stdin_base64")


def test_exec_keeps_16_mib_of_each_stream(box):
    result = box.exec(["sh", "-c", f"head -c {16 * MIB + 1} /dev/zero; echo end >&2; exit 5"])
    assert (len(result.stdout), result.stderr, result.exit_code) == (16 * MIB, b"end\n", 5)
    assert result.json["output_truncated"]


@pytest.mark.parametrize("fields", [{"user": "nobody-here"}, {"cwd": "/no/such/place"}])
def test_a_command_that_cannot_start_names_the_cause(api, box, fields):
    body = {"command": ["true"], **fields}
    for reply in (api.post(f"{box.path}/exec", body), api.post(f"{box.path}/commands", body | {"start": True})):
        assert_refused(reply, 400, "invalid_request")
        assert next(iter(fields.values())) in reply.json["message"]


def test_the_first_attach_starts_a_command_once(api, box):
    command = create(box, "sh", "-c", "echo ran >> once; cat; echo out; echo err >&2; exit 7", stdin=True)
    process_id = command["process_id"]
    assert (command["session_id"], command["sandbox_id"], command["state"]) == (process_id, box.id, "pending")
    assert command["attach"]["url"] == f"/v1/sessions/{process_id}/attach"
    assert re.fullmatch("dpt_[0-9a-f]{64}", command["attach"]["token"])
    assert command["attach"]["token_transport"] == ["first_frame", "sec_websocket_protocol", "authorization_header"]
    assert_refused(api.get(f"{box.path}/processes/{process_id}"), 404, "not_found")

    stream = attach(api, command, headers={"Accept": "application/json"})
    assert stream.reply.headers["Cache-Control"] == "no-cache"
    events = list(stream)
    types = [event.type for event in events]
    assert types == ["attached", "process_started", "stdout", "stderr", "process_exited", "closed"]
    assert [event.id is not None for event in events] == [False, False, True, True, False, False]
    assert 0 < events[2].id < events[3].id < 2**53
    assert [(event.data["seq"], event.bytes) for event in events[2:4]] == [(1, b"out\n"), (2, b"err\n")]
    assert events[4].data == {"type": "process_exited", "process_id": process_id, "exit_code": 7, "status": "exited"}
    assert events[5].data["reason"] == "backend_closed"

    assert list(attach(api, command)) == list(attach(api, command, last_event_id=0)) == events
    assert list(attach(api, command, last_event_id=events[2].id)) == events[:2] + events[3:]
    assert list(attach(api, command, last_event_id=events[3].id)) == events[:2] + events[4:]
    assert box.sh("cat once") == "ran\n"


def test_the_reply_can_be_the_stream(api, box):
    events = api.events(f"{box.path}/commands", {"command": ["echo", "hi"]}, expect=201)
    first = next(events)
    assert (first.type, first.id) == ("command", None)
    assert events.output().types == ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert attach(api, first.data["command"]).output().stdout == b"hi\n"


def test_an_event_stream_cannot_start_a_pty(api, box):
    body = {"command": ["stty", "size"], "pty": {"cols": 100, "rows": 30}}
    reply = api.post(f"{box.path}/commands", body, headers={"Accept": "text/event-stream"})
    assert_refused(reply, 400, "invalid_request", field="pty")

    command = create(box, *body["command"], pty=body["pty"])
    assert_refused(api.get(command["attach"]["events_url"]), 400, "invalid_request", field="pty")
    assert api.get(f"{box.path}/sessions/{command['session_id']}", expect=200).json["state"] == "pending"

    assert api.events(f"{box.path}/commands", body | {"start": True}).output().stdout == b"30 100\r\n"


def test_a_token_opens_its_own_session_only(api, box):
    command, other = create(box, "echo", "mine"), create(box, "true")
    url, token = command["attach"]["events_url"], command["attach"]["token"]
    assert_refused(api.get(url, key=None), 401, "unauthorized")
    assert_refused(api.get(url, key=other["attach"]["token"]), 401, "unauthorized")
    assert_refused(api.get(url, key="e2b_" + "0" * 40), 401, "unauthorized")
    assert_refused(api.get(url, key=token[:-1]), 400, "invalid_request")
    assert_refused(api.get(f"{url}?token={token}", key=token), 400, "invalid_request")
    assert_refused(api.get(box.path, key=token), 401, "unauthorized")
    for bad in ("x", "-1", "1.0", str(2**63)):
        assert_refused(api.get(url, key=token, headers={"Last-Event-ID": bad}), 400, "invalid_request")
    assert_refused(api.get(f"{box.path}/processes/{command['process_id']}"), 404, "not_found")

    assert api.events(url, key=token).output().stdout == api.events(url).output().stdout == b"mine\n"


def test_a_place_past_the_end_is_told_and_starts_over(api, box):
    command = create(box, "echo", "hi")
    stream = attach(api, command)
    stream.output()
    for lost in (1, stream.last_id + 1, 2**53, 2**63 - 1):
        events = list(attach(api, command, last_event_id=lost))
        assert [event.type for event in events[2:5]] == ["resync_required", "stdout", "process_exited"]
        assert events[2].data["reason"] == "cursor_out_of_window"
        assert events[2].id < events[3].id
        assert events[4].data["output_truncated"] is True


def test_input_is_streamed_as_it_comes(api, box):
    process = start(box, "read line; echo got $line; sha256sum", stdin=True)
    data = random.Random(2).randbytes(5 * MIB)
    with api.events(f"{process}/events") as events:

        def conversation():
            yield b"one\n"
            assert events.until("stdout").bytes == b"got one\n"
            yield data[:MIB]

        api.post(f"{process}/stdin", data=conversation(), expect=204)
        key = fresh_key()
        for size in (MIB, 2 * MIB, 2 * MIB):
            api.post(f"{process}/stdin", data=data[MIB : MIB + size], headers=key, expect=204)
        api.post(f"{process}/stdin?close=true", data=data[3 * MIB :], expect=204)
        assert events.output().stdout.split()[0].decode() == hashlib.sha256(data).hexdigest()
    assert_refused(api.post(f"{process}/stdin", data=data), 409, "conflict")


def test_input_needs_a_process_that_takes_it(api, box):
    process = start(box, "exec sleep 600")
    assert_refused(api.post(f"{process}/stdin", data=b"x"), 409, "conflict")
    assert_refused(api.post(f"{process}/stdin?close=perhaps"), 400, "invalid_request", field="close")
    for data in (b"x", b""):
        assert_refused(api.post(f"{box.path}/processes/{unknown('proc')}/stdin", data=data), 404, "not_found")
    api.post(f"{process}:kill", expect=200)


def test_processes_are_listed_signalled_and_remembered(api, sandbox):
    script = "trap 'echo caught' USR1; echo ready; while :; do sleep 600 & wait; done"
    paths = sorted(start(sandbox, script, cwd="/tmp", retain=i == 0) for i in range(3))
    listed = api.pages(f"{sandbox.path}/processes", limit=2)
    assert listed == [api.get(path, expect=200).json for path in paths]
    assert all(item["command"] == ["sh", "-c", script] and item["cwd"] == "/tmp" for item in listed)
    assert sum(item["retained"] for item in listed) == 1
    assert "state" not in listed[0]

    with api.events(f"{paths[0]}/events") as events:
        assert events.until("process_started").data["pid"] == listed[0]["pid"]
        assert events.until("stdout").bytes == b"ready\n"
        assert api.post(f"{paths[0]}:signal", {"signal": 10}, expect=200).json == {"ok": True}
        assert events.until("stdout").bytes == b"caught\n"

        so_far = api.events(f"{paths[0]}/events?follow=false").output()
        assert (so_far.stdout, so_far.exit, so_far.types[-1]) == (b"ready\ncaught\n", None, "closed")

        assert api.post(f"{paths[0]}:kill", expect=200).json == {"ok": True}
        assert events.output().exit.items() >= {"exit_code": 137, "status": "signaled"}.items()

    ended = api.get(paths[0], expect=200).json
    assert ended.items() >= {"state": "exited", "exit_code": 137, "exit_status": "signaled", "signal": 9}.items()
    assert ended["started_at"] <= ended["ended_at"]
    assert api.pages(f"{sandbox.path}/processes") == listed[1:]
    assert api.pages(f"{sandbox.path}/processes", state="all") == [ended, *listed[1:]]


def test_bad_requests_about_processes(api, box):
    absent = f"{box.path}/processes/{unknown('proc')}"
    for number in (0, 65):
        assert_refused(api.post(f"{absent}:signal", {"signal": number}), 400, "invalid_request", field="signal")
    assert_refused(api.post(f"{absent}:signal", {"signal": "TERM"}), 422, "invalid_request", field="signal")
    assert_refused(api.get(f"{box.path}/processes/1234"), 400, "invalid_request", field="process_id")
    assert_refused(api.get(f"{box.path}/processes?state=zombie"), 400, "invalid_request", field="state")
    for reply in (
        api.get(f"{absent}/events"),
        api.post(f"{absent}:kill"),
        api.post(f"{absent}:signal", {"signal": 64}),
    ):
        assert_refused(reply, 404, "not_found")
