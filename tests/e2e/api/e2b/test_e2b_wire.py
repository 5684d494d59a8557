"""What E2B's dialect promises beyond single calls: lifetimes, tokens, restarts, and its bytes on the wire."""

import gzip
import json
import struct
import uuid
from datetime import datetime

import e2b
import pytest
from harness import Reply, Sandbox, wait_until
from harness.e2b_clients import pointed_at
from support.e2b import native_id

LONG_S = 3600
SH = ["/bin/sh", "-c"]


@pytest.fixture(scope="module", autouse=True)
def client(stack):
    with pointed_at(stack):
        yield


@pytest.fixture(scope="module")
def box(client):
    with e2b.Sandbox.create(timeout=LONG_S) as box:
        yield box


def send(api, method, path, body=None, **headers):
    connection = api.connect()
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    with Reply(connection) as reply:
        reply.body = reply.stream.read()
    return reply


def envd(api, sandbox, path, body, **headers):
    own = {"E2b_Sandbox_Id": sandbox.sandbox_id, "X_Access_Token": sandbox._envd_access_token}
    return send(api, "GET" if body is None else "POST", path, body, **own | headers)


def frame(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack("!BI", flags, len(text)) + text


def wait_for_state(sandbox, api, state):
    wait_until(lambda: Sandbox(api, native_id(sandbox)).state == state, f"the sandbox to be {state}")


def test_a_token_opens_its_own_sandbox_alone(api, box, sandbox):
    other = e2b.Sandbox.connect(sandbox.id.removeprefix("sbx_").replace("-", ""))
    for path, body in (("/process.Process/List", b"{}"), ("/files?path=/etc/hostname", None)):
        assert envd(api, box, path, body).status == envd(api, other, path, body).status == 200
        for token in (other._envd_access_token, other.traffic_access_token, api.key, ""):
            assert envd(api, box, path, body, X_Access_Token=token).status == 401
        assert envd(api, other, path, body, X_Access_Token=other.traffic_access_token).status == 401
    assert send(api, "GET", "/v2/sandboxes", X_API_Key=box._envd_access_token).status == 401
    assert send(api, "GET", "/v2/sandboxes", X_API_Key=api.key).status == 200

    signed = other.download_url("/etc/hostname").removeprefix(api.url)
    assert send(api, "GET", signed).body == sandbox.sh("cat /etc/hostname").encode()
    assert send(api, "GET", signed, E2b_Sandbox_Id=box.sandbox_id).status == 401


@pytest.mark.nested
def test_a_sandbox_of_either_dialect_serves_the_other(api, box, make_sandbox):
    box.files.write("/tmp/note", "from E2B")
    native = Sandbox(api, native_id(box))
    assert native.sh("cat /tmp/note") == "from E2B"
    assert api.get(f"{native.path}/network-policy", expect=200).json["egress"]["default_action"] == "allow"
    assert datetime.fromisoformat(native.get()["expires_at"]) == box.get_info().end_at
    assert "fixed lifetime" in api.post(f"{native.path}:set_timeout", {"timeout": "9s"}, expect=409).text

    made = make_sandbox(metadata={"count": 3})
    joined = e2b.Sandbox.connect(made.id.removeprefix("sbx_").replace("-", ""), timeout=1)
    assert joined.get_info().metadata == {"count": "3"}
    made.act("suspend")
    assert joined.get_info().lifecycle["auto_resume"] and joined.files.exists("/etc")


def test_a_stream_is_taken_up_again_after_the_api_is_killed(stack, box):
    handle = box.commands.run("cat; exit 7", background=True, stdin=True, timeout=0, shell=SH)
    handle.send_stdin("before\n")
    assert next(iter(handle))[0] == "before\n"
    stack.kill("berth-api")
    stack.wait_ready()

    box.commands.send_stdin(handle.pid, "after\n")
    box.commands.close_stdin(handle.pid)
    with pytest.raises(e2b.CommandExitException) as end:
        box.commands.connect(handle.pid).wait()
    # The kill may have come before the guest heard that the first line was passed on.
    assert (end.value.exit_code, end.value.stdout.removeprefix("before\n")) == (7, "after\n")


def test_expiry_can_pause_and_traffic_resume(api):
    with e2b.Sandbox.create(timeout=LONG_S, lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.files.write("/dev/shm/memory", "kept")
        sandbox.set_timeout(1)
        wait_for_state(sandbox, api, "suspended")
        assert not sandbox.is_running()
        assert sandbox.files.read("/dev/shm/memory") == "kept"
        info = sandbox.get_info()
        assert info.state.value == "running" and (info.end_at - info.started_at).total_seconds() > 300


@pytest.mark.slow
def test_a_pause_can_keep_only_the_disk_and_a_retention_ends_it(api):
    lifecycle = {"on_timeout": {"action": "pause", "mode": "filesystem"}}
    with e2b.Sandbox.create(timeout=LONG_S, lifecycle=lifecycle) as sandbox:
        sandbox.files.write_files([{"path": path, "data": "x"} for path in ("/dev/shm/memory", "disk")])
        sandbox.set_timeout(0)
        wait_for_state(sandbox, api, "stopped")
        sandbox.connect(on_resume={"memory_mb": 256})
        assert (sandbox.files.exists("/dev/shm/memory"), sandbox.files.exists("disk")) == (False, True)
        assert sandbox.get_info().memory_mb == 256

        sandbox.files.write("/dev/shm/memory", "x")
        sandbox.pause()
        with pytest.raises(e2b.SandboxException, match="only when a paused sandbox is rebooted"):
            sandbox.connect(on_resume={"memory_mb": 512})
        sandbox.connect(on_resume="reboot")
        assert not sandbox.files.exists("/dev/shm/memory")

        sandbox.set_paused_retention(1)
        sandbox.pause(mode="filesystem")
        wait_until(lambda: api.get(f"/v1/sandboxes/{native_id(sandbox)}").status == 404, "the sandbox to be deleted")


@pytest.mark.slow
def test_a_lifetime_outlasts_its_worker(stack, api):
    with e2b.Sandbox.create(timeout=LONG_S) as sandbox:
        sandbox.set_timeout(3)
        stack.kill("berth-vmm-worker")
        stack.wait_ready()
        wait_until(lambda: api.get(f"/v1/sandboxes/{native_id(sandbox)}").status == 404, "the sandbox to expire")


def test_a_key_makes_one_sandbox():
    key = str(uuid.uuid4())
    with e2b.Sandbox.create(idempotency_key=key) as first:
        assert e2b.Sandbox.create(idempotency_key=key).sandbox_id == first.sandbox_id
        with pytest.raises(e2b.SandboxException, match="409"):
            e2b.Sandbox.create(idempotency_key=key, timeout=9)


def test_a_quiet_stream_is_kept_alive(api, box):
    handle = box.commands.run("exec sleep 900", background=True, shell=SH)
    headers = {"E2b-Sandbox-Id": box.sandbox_id, "X-Access-Token": box._envd_access_token}
    headers |= {"Content-Type": "application/connect+json", "Keepalive-Ping-Interval": "1"}
    connection = api.connect()
    connection.request("POST", "/process.Process/Connect", frame({"process": {"pid": handle.pid}}), headers)
    with Reply(connection) as reply:

        def event():
            _, size = struct.unpack("!BI", reply.stream.read(5))
            return json.loads(reply.stream.read(size))["event"]

        assert [event(), event()] == [{"start": {"pid": handle.pid}}, {"keepalive": {}}]
        term = json.dumps({"process": {"pid": handle.pid}, "signal": "SIGNAL_SIGTERM"})
        assert envd(api, box, "/process.Process/SendSignal", term).json == {}
        end = next(event["end"] for event in iter(event, None) if "end" in event)
    assert end == {"exitCode": -1, "exited": False, "status": "signal: terminated", "error": "signal: terminated"}


@pytest.mark.parametrize(
    ("method", "body", "cause"),
    [
        ("Start", frame({"process": {"cmd": "true"}})[:-1], "one whole frame"),
        ("Start", frame({"process": {"cmd": "true"}}, flags=1), "flags 1"),
        ("Start", b"\0\xff\xff\xff\xff", "larger than"),
        ("Start", frame({"process": {"cmd": "true", "args": [1]}}), "array of strings"),
        ("Start", frame({"process": {"cmd": "true"}, "pty": {"size": {"cols": 0, "rows": 1}}}), "cols"),
        ("Connect", frame({"process": {"tag": "x"}}), "process.pid"),
        ("StreamInput", frame({"data": {"input": {"stdin": ""}}}), "before any `data`"),
        ("StreamInput", frame({"keepalive": {}})[:-1], "middle of a frame"),
    ],
)
def test_a_bad_stream_ends_with_its_cause(api, box, method, body, cause):
    reply = envd(api, box, f"/process.Process/{method}", body, Content_Type="application/connect+json")
    assert (reply.status, reply.body[0]) == (200, 2)
    error = json.loads(reply.body[5:])["error"]
    assert error["code"] == "invalid_argument" and cause in error["message"]


PART = b'--b0\r\nContent-Disposition: form-data; name="file"; filename="/tmp/part"\r\n\r\ntext\r\n'
FORM = {"Content_Type": "multipart/form-data; boundary=b0"}


@pytest.mark.parametrize(
    ("query", "body", "headers", "cause"),
    [
        ("", PART + b"--b0--\r\n", FORM, None),
        ("", gzip.compress(PART + b"--b0--\r\n"), FORM | {"Content_Encoding": "gzip"}, None),
        ("", PART, FORM, "last boundary"),
        ("", b"--b0--\r\n", FORM, "no part"),
        ("", PART, {"Content_Type": "multipart/form-data"}, "boundary"),
        ("?path=/tmp/one", PART + PART + b"--b0--\r\n", FORM, "one file"),
        ("", b"text", {}, "path is needed"),
        ("?path=/tmp/one", gzip.compress(b"text")[:-1], {"Content_Encoding": "gzip"}, "too soon"),
        ("?path=/tmp/one", b"text", {"Content_Encoding": "gzip"}, "not valid gzip"),
        ("?path=/tmp/one", b"text", {"Content_Encoding": "br"}, "Content-Encoding"),
        ("?path=/tmp/one", b"text", {"X_Metadata_a": "x" * 4096}, "4096"),
        ("?path=/tmp/a%00b", b"text", {}, "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_by_its_cause(api, box, query, body, headers, cause):
    reply = envd(api, box, f"/files{query}", body, **headers)
    if cause:
        assert reply.status == reply.json["code"] == 400 and cause in reply.json["message"]
    else:
        assert reply.json == [{"name": "part", "type": "file", "path": "/tmp/part"}]


def test_a_download_takes_a_range_and_is_no_page(api, box):
    box.files.write("/tmp/page.html", "<script>")
    reply = envd(api, box, "/files?path=/tmp/page.html", None, Range="bytes=1-6")
    assert (reply.status, reply.body, reply.media_type) == (206, b"script", "application/octet-stream")
    assert reply.headers["Content-Security-Policy"] == "sandbox"
    assert envd(api, box, "/files?path=/tmp/page.html", None, Range="bytes=9-").status == 416


def test_the_control_plane_names_what_is_wrong(api):
    for method, path, body, status, cause in (
        ("GET", "/teams", None, 501, "not supported"),
        ("GET", "/volumecontent/v/file", None, 501, "not supported"),
        ("GET", "/sandboxes/no-such", None, 404, "no-such"),
        ("GET", "/v2/sandboxes?limit=101", None, 400, "limit"),
        ("GET", "/v2/sandboxes?nextToken=x", None, 400, "nextToken"),
        ("GET", "/v2/sandboxes?state=running,dead", None, 400, "state"),
        ("POST", "/sandboxes", "[", 400, "JSON"),
        ("POST", "/sandboxes", '{"timeout": "9"}', 400, "timeout"),
    ):
        reply = send(api, method, path, body, X_API_Key=api.key)
        assert reply.status == reply.json["code"] == status and cause in reply.json["message"], path
