"""Sessions: their tokens, listing and revocation, WebSocket attach, and file watches."""

import contextlib
import hashlib
import json
import random
import re
import threading
import uuid

import pytest
from harness import wait_until
from harness.sockets import Attached, open_socket
from websockets.exceptions import InvalidStatus

WRONG_TOKEN = "dpt_" + "0" * 64


def create(sandbox, kind, *, expect=201, headers=None, **body):
    return sandbox.api.post(f"{sandbox.path}/{kind}-sessions", body, expect=expect, headers=headers).json


def attach(api, session, query="", **options):
    return Attached(api, session["attach"]["url"] + query, session["attach"]["token"], **options)


def refusal(api, path, bearer=None, **options):
    with pytest.raises(InvalidStatus) as caught:
        open_socket(api, path, bearer, **options)
    api.contract.check(json.loads(caught.value.response.body), "SessionError")
    return caught.value.response.status_code


def codes(attached):
    """Reads to the end, and gives each frame's error code or type."""
    with attached:
        return [frame.get("code", frame["type"]) for frame in attached]


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


def test_each_kind_is_described_listed_and_read(api, sandbox):
    made = [
        create(sandbox, "process", command=["true"]),
        create(sandbox, "terminal"),
        create(sandbox, "file-watch", path="/tmp"),
        create(sandbox, "port", port=80, protocol="tcp"),
    ]
    expected = [
        ("proc", "process", "attach", True, [None, None, None]),
        ("term", "terminal", "attach", False, [None, None, None]),
        ("watch", "file_watch", "attach", True, [None, None, "/tmp"]),
        ("port", "port", "proxy", False, [80, "tcp", None]),
    ]
    for session, (prefix, kind, route, has_events, target) in zip(made, expected, strict=True):
        base, access = f"/v1/sessions/{session['id']}", session["attach"]
        assert session["id"].startswith(f"{prefix}_")
        assert (session["kind"], session["scopes"], session["state"]) == (kind, [f"{kind}:connect"], "pending")
        assert [session[f"target_{name}"] for name in ("port", "protocol", "path")] == target
        assert (access["url"], access["events_url"]) == (f"{base}/{route}", f"{base}/events" if has_events else None)
        assert re.fullmatch("dpt_[0-9a-f]{64}", access["token"])
        assert ("first_frame" in access["token_transport"]) == (kind != "port")

        stored = session | {"attach": None}
        assert api.get(f"{sandbox.path}/sessions/{session['id']}", expect=200).json == stored
        assert api.pages(f"{sandbox.path}/sessions", kind=kind) == [stored]

    assert [item["id"] for item in api.pages(f"{sandbox.path}/sessions", limit=3)] == [s["id"] for s in made[::-1]]
    assert api.pages(f"{sandbox.path}/sessions", kind="protocol") == []
    api.get(f"{sandbox.path}/sessions?kind=other", expect=400)
    api.get(f"{sandbox.path}/sessions/term_x", expect=400)
    api.get(f"{sandbox.path}/sessions/term_{uuid.uuid4()}", expect=404)


@pytest.mark.parametrize(
    ("kind", "body", "field"),
    [
        ("terminal", {"command": []}, "command"),
        ("terminal", {"size": {"cols": 0, "rows": 1}}, "size"),
        ("file-watch", {"path": "a\n"}, "path"),
        ("port", {"port": 0, "protocol": "tcp"}, "port"),
        ("port", {"port": 65536, "protocol": "tcp"}, "port"),
        ("port", {"port": 1, "protocol": "udp"}, "protocol"),
    ],
)
def test_a_bad_field_is_named(box, kind, body, field):
    assert create(box, kind, **body, expect=400)["details"][0]["value"].startswith(field)


@pytest.mark.parametrize("transport", ["authorization_header", "sec_websocket_protocol", "first_frame", "key"])
def test_each_transport_carries_the_token(api, box, transport):
    access = create(box, "process", command=["echo", "hi"])["attach"]
    bearer = {"authorization_header": access["token"], "key": api.key}.get(transport)
    offered = [access["token"]] if transport == "sec_websocket_protocol" else None
    attached = Attached(api, access["url"], bearer, subprotocols=offered)
    if transport == "first_frame":
        attached.send("attach", token=access["token"])

    assert attached.socket.subprotocol == (offered and offered[0])
    assert codes(attached) == ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert (attached.output, attached.socket.close_code) == (b"hi\n", 1000)


def test_a_token_opens_its_session_only(api, box):
    mine, other = (create(box, "process", command=["true"]) for _ in range(2))
    port = create(box, "port", port=1, protocol="http")
    token, url = mine["attach"]["token"], other["attach"]["url"]

    assert refusal(api, url, token) == refusal(api, url, subprotocols=[token]) == refusal(api, url, WRONG_TOKEN) == 401
    assert refusal(api, url, "dpt_short") == refusal(api, f"{url}?token={other['attach']['token']}") == 400
    for path in (other["attach"]["events_url"], port["attach"]["url"], box.path):
        api.get(path, key=token, expect=401)
    api.get(url, key=other["attach"]["token"], expect=400)

    assert api.get(f"{box.path}/sessions/{other['id']}").json["state"] == "pending"
    assert "process_exited" in codes(attach(api, mine))


def test_a_replay_gives_a_new_token_until_the_session_is_revoked(api, box):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    first, second = (create(box, "terminal", headers=key) for _ in range(2))
    assert first["id"] == second["id"]
    assert refusal(api, first["attach"]["url"], first["attach"]["token"]) == 401

    with attach(api, second) as attached:
        attached.until("process_started")
        assert api.delete(f"{box.path}/sessions/{first['id']}", expect=200).json["state"] == "revoked"
        assert attached.until("closed")["reason"] == "revoked"
    assert refusal(api, second["attach"]["url"], second["attach"]["token"]) in (401, 403)
    assert {"key": "reason", "value": "session_ended"} in create(box, "terminal", headers=key, expect=409)["details"]


def test_a_bad_first_frame_ends_the_socket(api, box):
    url = create(box, "terminal")["attach"]["url"]
    port = create(box, "port", port=1, protocol="tcp")

    def first(token):
        return json.dumps({"type": "attach", "token": token})

    for path, frame, code in (
        (url, '{"type":"heartbeat","seq":1}', "attach_required"),
        (url, "{", "attach_frame_invalid"),
        (url, first("x" * 5000), "attach_frame_invalid"),
        (url, b"binary", "binary_client_frames_not_supported"),
        (url, first("short"), "invalid_token"),
        (url, first(WRONG_TOKEN), "unauthenticated"),
        (f"/v1/sessions/term_{uuid.uuid4()}/attach", first(api.key), "session_not_found"),
        (f"/v1/sessions/{port['id']}/attach", first(port["attach"]["token"]), "unsupported_session_kind"),
    ):
        attached = Attached(api, path)
        attached.socket.send(frame)
        assert codes(attached) == [code]


def test_sockets_with_no_token_are_bounded_in_number_and_time(api, box):
    session = create(box, "process", command=["true"])
    silent = [Attached(api, session["attach"]["url"]) for _ in range(70)]
    assert "process_exited" in codes(attach(api, session))
    endings = [code for attached in silent for code in codes(attached)]
    assert set(endings) == {"attach_deadline_exceeded", "too_many_unauthenticated_sockets"}

    attached = Attached(api, session["attach"]["url"])
    attached.send("attach", token=session["attach"]["token"])
    assert "process_exited" in codes(attached)


@pytest.mark.nested
def test_a_terminal_is_sized_resized_and_interrupted(api, box):
    session = create(box, "terminal", size={"cols": 100, "rows": 30}, cwd="/tmp", env={"WORD": "set"})
    with attach(api, session) as terminal:
        terminal.type(b"echo $(stty size) $PWD $WORD\n")
        terminal.until_output(b"30 100 /tmp set")
        terminal.send("resize", cols=132, rows=43)
        terminal.type(b"stty size; yes $((6 * 7))-flood\n")
        terminal.until_output(b"42-flood")
        assert b"43 132" in terminal.output
        terminal.type(b"\x03")
        terminal.type(b"exit 5\n")
        assert terminal.until("process_exited")["exit_code"] == 5


def test_input_arrives_whole_and_each_frame_is_answered(api, box):
    pieces = [random.randbytes(size) for size in (0, 1, 70_000, 1 << 20, 1 << 20, 1 << 20, 3)]
    with attach(api, create(box, "process", command=["md5sum"], stdin=True)) as attached:
        sent = [("input_accepted", attached.type(piece)) for piece in pieces]
        sent.append(("control_accepted", attached.send("close_stdin")))
        assert [(frame["type"], frame["seq"]) for frame in attached if frame["type"].endswith("accepted")] == sent
    assert attached.output.split()[0].decode() == hashlib.md5(b"".join(pieces)).hexdigest()


def test_a_signal_passes_input_that_the_process_does_not_take(api, box):
    with attach(api, create(box, "process", command=["sleep", "600"], stdin=True)) as attached:
        attached.type(bytes(512 * 1024))
        seq = attached.send("signal", signal=15)
        assert attached.until("control_accepted")["seq"] == seq
        assert attached.until("process_exited")["exit_code"] == 143


def test_a_refused_frame_leaves_the_socket_and_close_leaves_the_process(api, box):
    session = create(box, "process", command=["sleep", "600"])
    with attach(api, session) as attached:
        attached.until("process_started")
        for frame_type, fields, code in (
            ("input", {"data_base64": "eA=="}, "input_not_supported"),
            ("input", {"data_base64": "!"}, "attach_frame_invalid"),
            ("resize", {"cols": 1, "rows": 1}, "resize_not_supported"),
            ("resize", {"cols": 0, "rows": 1}, "invalid_resize"),
            ("signal", {"signal": 65}, "attach_frame_invalid"),
            ("attach", {"token": WRONG_TOKEN}, "already_attached"),
            ("unknown", {}, "attach_frame_invalid"),
        ):
            attached.send(frame_type, **fields)
            assert next(attached)["code"] == code
        seq = attached.send("heartbeat")
        assert next(attached) == {"type": "control_accepted", "seq": seq}
        assert attached.socket.ping().wait(60)
        attached.send("close")
        assert list(attached) == [{"type": "closed", "reason": "client_closed"}]

    with attach(api, session) as attached:
        attached.until("process_started")
        attached.socket.send("x" * (2 * 1024 * 1024 + 1))
        assert (codes(attached), attached.socket.close_code) == (["attach_frame_invalid"], 1009)
    assert "state" not in api.get(f"{box.path}/processes/{session['id']}", expect=200).json
    api.post(f"{box.path}/processes/{session['id']}:kill", expect=200)


def test_one_socket_writes_at_a_time(api, box):
    session = create(box, "process", command=["cat"], stdin=True)
    with attach(api, session) as first:
        first.type(b"one")
        first.until_output(b"one")
        assert codes(attach(api, session)) == ["session_already_attached"]
    with attach(api, session) as second:
        second.type(b"two")
        second.send("close_stdin")
        second.until("process_exited")
    assert second.output == b"onetwo"


def test_a_client_takes_over_its_own_socket_and_repeats_no_input(api, box):
    session = create(box, "process", command=["cat"], stdin=True)
    with attach(api, session, "?input_id=00000000000000a1") as first:
        first.type(b"abcd")
        first.until_output(b"abcd")
        resumed = f"?input_id=00000000000000a1&input_offset=2&last_event_id={first.last_id}"
        with attach(api, session, resumed) as second:
            second.type(b"cdef")
            second.send("close_stdin")
            second.until("process_exited")
    assert second.output == b"ef"


def test_a_terminal_loses_and_repeats_nothing_across_every_break(stack, api, sandbox):
    script = "stty raw -echo; echo ready; exec cat"
    session = create(sandbox, "terminal", command=["sh", "-c", script])
    typed = bytearray(b"ready\n")
    stop = threading.Event()

    def keep_typing(terminal):
        while not stop.wait(0.01):
            line = b"%d," % len(typed)
            typed.extend(line)
            terminal.type(line)

    with attach(api, session) as terminal, contextlib.ExitStack() as cleanup:
        terminal.until_output(typed)
        typist = threading.Thread(target=keep_typing, args=[terminal])
        typist.start()
        cleanup.callback(typist.join)
        cleanup.callback(stop.set)
        for action in ("pause", "suspend"):
            sandbox.act(action)
            sandbox.act("wake")
            terminal.until_output(bytes(typed))
        stack.kill("berth-vmm-worker")
        stack.wait_ready()
        cleanup.close()
        terminal.until_output(typed)

        stack.kill("berth-api")
        assert "closed" not in codes(terminal)
    stack.wait_ready()

    with attach(api, session, headers={"Last-Event-ID": str(terminal.last_id)}) as resumed:
        resumed.type(b"end")
        resumed.until_output(b"end")
    assert terminal.output + resumed.output == typed + b"end"


def changes(events, last_path):
    """Reads up to an event for that path."""
    seen = []
    while not seen or seen[-1][1] != last_path:
        event = next(events)
        assert (event.type, event.data["seq"]) == ("file_event", len(seen) + 1)
        seen.append((event.data["kind"], event.data["path"]))
    return seen


def test_a_watch_reports_each_kind_of_change(api, box):
    box.sh("mkdir -p /tmp/w/deep")
    access = create(box, "file-watch", path="/tmp/w")["attach"]
    with api.events(access["events_url"], key=access["token"]) as events:
        first = next(events)
        assert (first.type, first.id) == ("attached", None)
        box.sh("cd /tmp/w; echo x >a; chmod 600 a; mv a b; rm b; : >deep/unseen; : >\"$(printf '\\377')\"")
        seen = changes(events, "/tmp/w/\ufffd")
    kinds = {("created", "a"), ("modified", "a"), ("chmod", "a"), ("renamed", "a"), ("removed", "b")}
    assert {(kind, path.removeprefix("/tmp/w/")) for kind, path in seen} >= kinds
    assert not [path for _, path in seen if "unseen" in path]

    with api.events(access["events_url"], key=access["token"], last_event_id=events.last_id) as resumed:
        resync = resumed.until("resync_required")
        assert (resync.id, resync.data["reason"]) == (events.last_id + 1, "cursor_replay_unavailable")
        api.delete(f"{box.path}/sessions/{access['url'].split('/')[3]}", expect=200)
        closed = resumed.until("closed")
        assert (closed.id > resync.id, closed.data["reason"]) == (True, "revoked")


def test_a_recursive_watch_on_a_websocket_outlasts_a_suspend(api, sandbox):
    def watches():
        return sandbox.sh("ls -l /proc/1/fd | grep -c inotify || true", user="root")

    before = watches()
    sandbox.sh("mkdir -p w/deep")
    with attach(api, create(sandbox, "file-watch", path="w", recursive=True)) as attached:
        attached.until("attached")
        attached.send("signal", signal=1)
        assert next(attached)["code"] == "process_not_started"
        sandbox.act("suspend")
        sandbox.sh(": >w/deep/file")
        assert attached.until("file_event")["path"] == "/home/user/w/deep/file"
    wait_until(lambda: watches() == before, "the watch to be dropped")


def test_a_watch_of_nothing_is_refused(api, box):
    access = create(box, "file-watch", path="/absent")["attach"]
    assert api.get(access["events_url"], key=access["token"], expect=404).json["error"]["code"] == "not_found"
