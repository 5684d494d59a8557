"""Clients that stall, crowd or overreach get their share and no more, and another tenant is served meanwhile."""

import collections
import contextlib
import http.client
import json
import socket
import ssl

import pytest
from harness import scaled, wait_until
from harness.sockets import Attached
from support.api import add_key, add_tenant, assert_refused, second_api, start
from support.strain import Crowd, status_number, status_of, unharmed

CONNECTIONS_MAX = 4096
SHARE_OF_REQUESTS = CONNECTIONS_MAX * 3 // 4
MIB = 1 << 20
TCP_REPAIR = 19


@pytest.fixture(scope="module")
def rowdy(stack):
    return add_tenant(stack)


@pytest.fixture(scope="module")
def box(rowdy):
    with rowdy.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def sleeper(box):
    return start(box, "exec sleep 3600")


def has_ended(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(MIB):
            pass
    return True


def thread_count(stack):
    return status_number(stack.pid("berth-api"), "Threads")


@pytest.fixture(autouse=True)
def every_connection_is_let_go(stack):
    before = thread_count(stack)
    yield
    wait_until(lambda: thread_count(stack) <= before + 2, "the API's threads to end")


def test_revoking_a_key_ends_what_it_has_open_and_nothing_else(rowdy, box, sleeper):
    doomed = add_key(rowdy)
    cat = start(box, "exec cat", stdin=True)
    attach = f"/v1/sessions/{cat.rpartition('/')[2]}/attach"
    box.sh("truncate -s 1G large")
    with (
        Crowd(rowdy.url) as crowd,
        Attached(doomed, attach, doomed.key) as websocket,
        rowdy.events(f"{cat}/events") as spared,
    ):
        websocket.until("process_started")
        paths = f"{sleeper}/events", f"{box.path}/metrics-stream", f"{box.path}/files/content?path=large"
        streams = [crowd.ask(doomed, "GET", path) for path in paths]
        assert [status_of(stream) for stream in streams] == [200] * len(paths)
        upload = crowd.ask(doomed, "PUT", f"{box.path}/files/content?path=late", b"half", size=8)
        waiting = crowd.ask(doomed, "POST", f"{box.path}/exec", b'{"command": ["sh", "-c", ">begun; sleep 600"]}')
        wait_until(lambda: box.exec(["test", "-e", "begun"]).exit_code == 0)

        rowdy.delete(f"/v1/keys/{doomed.key_id}", expect=204)
        assert len(streams.pop().makefile("rb").read(64 * MIB)) < 64 * MIB
        assert all(has_ended(connection) for connection in (*streams, upload, waiting))
        assert list(websocket) == []
        assert_refused(doomed.get(f"{sleeper}/events"), 401, "unauthorized")
        rowdy.post(f"{cat}/stdin?close=true", data=b"still here", expect=204)
        assert spared.output().stdout == b"still here"


def test_a_key_that_revokes_itself_is_answered(rowdy):
    admin = add_key(rowdy, "admin")
    admin.delete(f"/v1/keys/{admin.key_id}", expect=204)
    assert_refused(admin.get("/v1/keys"), 401, "unauthorized")


@pytest.mark.long
def test_a_stream_ends_when_its_key_expires(rowdy, sleeper):
    brief = add_key(rowdy, expires_in=f"{scaled(2)}s")
    with Crowd(rowdy.url) as crowd:
        stream = crowd.ask(brief, "GET", f"{sleeper}/events")
        assert status_of(stream) == 200
        assert has_ended(stream)
    assert_refused(brief.get(f"{sleeper}/events"), 401, "unauthorized")


def test_a_client_that_closes_its_half_is_let_go(rowdy, box, sleeper):
    with Crowd(rowdy.url) as crowd:
        connections = [
            crowd.send(b"GET /hea"),
            crowd.ask(rowdy, "POST", f"{box.path}/exec", b'{"command": ', size=100),
            crowd.ask(rowdy, "POST", f"{box.path}/exec", b'{"command": ["sleep", "600"]}'),
            crowd.ask(rowdy, "PUT", f"{box.path}/files/content?path=cut", b"half", size=8),
            crowd.ask(rowdy, "GET", f"{sleeper}/events"),
        ]
        assert status_of(connections[-1]) == 200
        for connection in connections:
            connection.shutdown(socket.SHUT_WR)
        assert all(has_ended(connection) for connection in connections)
    assert box.exec(["test", "-e", "cut"]).exit_code == 1


@pytest.mark.slow
def test_a_client_that_vanishes_is_found_out(stack, rowdy, box, sleeper):
    before = thread_count(stack)
    with Crowd(rowdy.url) as crowd:
        waiting = crowd.ask(rowdy, "POST", f"{box.path}/exec", b'{"command": ["sleep", "600"]}')
        stream = crowd.ask(rowdy, "GET", f"{sleeper}/events")
        assert status_of(stream) == 200
        # A socket that is being repaired closes without a word to its peer.
        for connection in (waiting, stream):
            connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
    assert thread_count(stack) > before
    wait_until(lambda: thread_count(stack) <= before, "both to be dropped", timeout=150)


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"GET /health?" + b"x" * MIB, 414),
        (b"GET /health HTTP/1.1\r\nX-Long: " + b"x" * MIB, 431),
        (b"GET /health HTTP/1.1\r\n" + b"a: b\r\n" * 100_000, 431),
        (b"GET /health HTTP/1.1\r\nHost: x\r\nCookie: " + b"a=b; " * 5000 + b"\r\n\r\n", 431),
        (b"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nContent-Length: -1\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nHost: x\r\n" + b"a: b\r\n" * 100 + b"\r\n", 200),
    ],
    ids=["target", "header", "headers", "cookies", "length", "allowed"],
)
def test_a_huge_head_is_refused_unread(stack, head, status):
    with unharmed(stack), Crowd(stack.url) as crowd:
        assert {status_of(crowd.send(head)) for _ in range(50)} == {status}


@pytest.mark.parametrize(("depth", "status"), [(32, 200), (33, 400), (300_000, 400)])
def test_json_has_a_greatest_depth_in_both_dialects(stack, rowdy, box, depth, status):
    body = b'{"path": "/", "timeout": 3600, "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    with unharmed(stack):
        rowdy.post(f"{box.path}/files:stat", data=body, headers={"Content-Type": "application/json"}, expect=status)
        with contextlib.closing(rowdy.connect()) as connection:
            connection.request("POST", "/sandboxes/nothing/timeout", body, {"X-API-Key": rowdy.key})
            assert connection.getresponse().status == (404 if status == 200 else status)


@pytest.mark.long
def test_more_stalled_connections_than_fit_keep_nobody_out(stack, api, rowdy, box):
    cat = start(box, "exec cat", stdin=True)
    stalls = b"", b"GET /health HTTP/1.1\r\nX-Never-Ends: ", b"POST /health HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"
    # docs/api.md gives an idle stream about 55 KiB, and these take less.
    cap_mib = CONNECTIONS_MAX * 55 // 1024
    with unharmed(stack, api_mib=cap_mib), Crowd(stack.url) as crowd, rowdy.events(f"{cat}/events") as older:
        stalled = [crowd.send(stalls[i % len(stalls)]) for i in range(CONNECTIONS_MAX + 200)]
        api.get("/v1/sandboxes", expect=200)
        assert has_ended(stalled[0])
        rowdy.post(f"{cat}/stdin?close=true", data=b"kept", expect=204)
        assert older.output().stdout == b"kept"


@pytest.mark.long
def test_thousands_of_idle_streams_stop_at_the_tenants_share(stack, api, rowdy, box, sleeper):
    processes = sleeper, start(box, "exec sleep 3600")
    with unharmed(stack, api_mib=256), Crowd(stack.url) as crowd:
        statuses = collections.Counter()
        for batch in range(SHARE_OF_REQUESTS // 64 + 1):
            streams = [crowd.ask(rowdy, "GET", f"{processes[batch % 2]}/events") for _ in range(64)]
            statuses.update(map(status_of, streams))
        assert statuses == {200: SHARE_OF_REQUESTS, 429: 64}
        assert_refused(rowdy.get(box.path), 429, "rate_limited", share="requests")
        with api.create() as neighbour:
            assert neighbour.sh("echo served") == "served\n"
    wait_until(lambda: rowdy.get(box.path, expect=200), "the share to come back")


@pytest.mark.long
def test_unfinished_bodies_stop_at_the_tenants_share_of_memory(stack, api, rowdy, box):
    write = f"{box.path}/files:write"
    body = json.dumps({"path": "written", "data_base64": "AAAA" * 4 * MIB}).encode()
    with unharmed(stack, api_mib=320), Crowd(stack.url) as crowd:
        for _ in range(20):
            crowd.ask(rowdy, "POST", write, body[:-1], size=len(body))
        headers = {"Content-Type": "application/json"}
        assert_refused(rowdy.post(write, data=body, headers=headers), 429, "rate_limited", share="memory")
        assert_refused(api.post(write, data=body, headers=headers), 404, "not_found")
    wait_until(lambda: rowdy.post(write, data=body, headers=headers, expect=200), "the share to come back")


@pytest.mark.long
@pytest.mark.parametrize("shakes_hands", [False, True])
def test_stalled_tls_connections_keep_nobody_out(stack, internet, tmp_path, shakes_hands):
    pem, trust = str(internet.certificate("localhost")), ssl.create_default_context(cafile=internet.ca)
    own = {"LISTEN": "127.0.0.1:7444", "TLS_CERTIFICATE": pem, "TLS_KEY": pem, "MAX_CONNECTIONS": "8"}
    with second_api(stack, tmp_path, **own), Crowd("https://127.0.0.1:7444") as crowd:
        for _ in range(100):
            connection = crowd.send(b"")
            if shakes_hands:
                crowd.enter_context(trust.wrap_socket(connection, server_hostname="localhost"))
        with contextlib.closing(http.client.HTTPSConnection("localhost:7444", context=trust)) as client:
            client.request("GET", "/v1/sandboxes", headers={"Authorization": f"Bearer {stack.key}"})
            assert client.getresponse().status == 200
