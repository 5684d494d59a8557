"""What every route shares: keys, request IDs, errors, bodies and connections."""

import json
import os
import re
import select
import signal

import pytest
from harness import Reply, wait_until
from support.api import add_tenant, assert_refused, connect, start, unknown

JSON = {"Content-Type": "application/json"}
BODY_MAX = 2 * 1024 * 1024


@pytest.fixture
def nothing_made(api):
    before = {sandbox.id for sandbox in api.sandboxes()}
    yield
    assert {sandbox.id for sandbox in api.sandboxes()} == before


def test_health_and_the_public_descriptions_need_no_key(api):
    assert api.get("/health", key=None, expect=200).json == {"status": "ok"}
    stable = api.get("/openapi-m1.json", key=None, expect=200).json
    assert sum("responses" in operation for item in stable["paths"].values() for operation in item.values()) == 14
    assert api.get("/openapi-full.json", expect=200).json == api.get("/openapi.json", key=None, expect=200).json
    assert_refused(api.get("/openapi-full.json", key=None), 401, "unauthorized")


@pytest.mark.parametrize("header", [None, "", "Bearer", "Bearer x", "Bearer e2b_" + "0" * 40, "Basic KEY", "KEY"])
def test_a_missing_or_wrong_key_is_401(api, nothing_made, header):
    headers = {} if header is None else {"Authorization": header.replace("KEY", api.key)}
    reply = api.post("/v1/sandboxes", {}, key=None, headers=headers)
    assert_refused(reply, 401, "unauthorized")
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_scheme_ignores_case_and_api_v1_is_v1(api):
    api.get("/api/v1/sandboxes", key=None, headers={"authorization": f"bearer {api.key}"}, expect=200)


def test_another_tenant_finds_nothing(stack, api, shared_sandbox):
    stranger = add_tenant(stack)
    operation = shared_sandbox.act("wake")
    process = start(shared_sandbox, "true")
    session_events = f"/v1/sessions/{process.rpartition('/')[2]}/events"

    assert stranger.sandboxes() == []
    for path in (
        shared_sandbox.path,
        f"{shared_sandbox.path}/stats",
        f"{shared_sandbox.path}/lifecycle-events",
        process,
        f"{process}/events",
        session_events,
        f"/v1/operations/{operation['id']}",
        f"/v1/operations/{operation['id']}/events",
    ):
        assert_refused(stranger.get(path), 404, "not_found")
        api.get(path, stream=True, expect=200).close()
    assert_refused(stranger.post(f"{shared_sandbox.path}/exec", {"command": ["true"]}), 404, "not_found")
    assert_refused(stranger.delete(shared_sandbox.path), 404, "not_found")

    shared_key = {"Idempotency-Key": "the same for both"}
    api.post(f"{shared_sandbox.path}:wake", headers=shared_key, expect=202)
    assert_refused(stranger.post(f"{shared_sandbox.path}:wake", headers=shared_key), 404, "not_found")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"X-Request-Id": "a.B_0:-"}, r"a\.B_0:-"),
        ({"X-Correlation-Id": "c" * 128}, "c{128}"),
        ({"X-Request-Id": "first", "X-Correlation-Id": "second"}, "first"),
        ({"X-Request-Id": "c" * 129}, "req_[0-9a-f-]{36}"),
        ({"X-Request-Id": "a b"}, "req_[0-9a-f-]{36}"),
        ({}, "req_[0-9a-f-]{36}"),
    ],
)
def test_every_reply_has_a_request_id(api, headers, expected):
    assert re.fullmatch(expected, api.get("/v1/sandboxes", headers=headers).headers["X-Request-Id"])
    refusal = api.get("/v1/nowhere", headers=headers)
    assert re.fullmatch(expected, refusal.headers["X-Request-Id"])
    assert refusal.json["request_id"] == refusal.headers["X-Request-Id"]


def test_unknown_routes_methods_and_actions(api):
    sandbox = f"/v1/sandboxes/{unknown('sbx')}"
    assert_refused(api.get("/v1/nowhere"), 404, "not_found")
    assert_refused(api.post(f"{sandbox}:dance"), 400, "invalid_request")
    reply = api.put(sandbox)
    assert_refused(reply, 405, "invalid_request")
    assert reply.headers["Allow"] == "GET, PATCH, DELETE"
    assert api.get(f"/v1/sessions/{unknown('proc')}/nowhere").json["error"]["code"] == "not_found"


@pytest.mark.parametrize(
    ("path", "prefix"),
    [("/v1/sandboxes/{}", "sbx"), ("/v1/operations/{}", "op"), ("/v1/sessions/{}/events", "proc")],
)
def test_a_malformed_id_is_400_and_an_unknown_one_404(api, path, prefix):
    for malformed in ("x", unknown("snap"), unknown(prefix)[:-1], unknown(prefix) + "0", f"{prefix}_%2E%2E", "*", ">"):
        assert_refused(api.get(path.format(malformed)), 400, "invalid_request")
    assert_refused(api.get(path.format(unknown(prefix))), 404, "not_found")


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", JSON, 400),
        (b'{"name": "\xff"}', JSON, 400),
        (b'{"name": "a\\u0000"}', JSON, 400),
        (b"[" * 100_000, JSON, 400),
        (b'{"a": [' + b"0," * 100_000 + b"0]}", JSON, 400),
        (b"[]", JSON, 422),
        (b'{"name": 1}', JSON, 422),
        (b"{}", {}, 415),
        (b"{}", {"Content-Type": "application/x-www-form-urlencoded"}, 415),
        (b"{}".ljust(BODY_MAX + 1), JSON, 413),
        (b"{}".ljust(16 * BODY_MAX), JSON, 413),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, bytes) else None,
)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_bad_body_is_refused(api, nothing_made, body, headers, status, is_chunked):
    reply = api.post("/v1/sandboxes", data=iter([body]) if is_chunked else body, headers=headers)
    assert_refused(reply, status, "invalid_request")


def test_a_body_at_the_limit_is_taken(api, shared_sandbox):
    body = json.dumps({"command": ["true"], "unknown": {"is": "ignored"}}).encode().ljust(BODY_MAX)
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    for data in (body, iter([body[:10], body[10:]])):
        assert api.post(f"{shared_sandbox.path}/exec", data=data, headers=headers, expect=200).json["exit_code"] == 0


@pytest.mark.parametrize("expect", ["", "Expect: 100-continue\r\n"])
def test_a_body_declared_too_large_is_refused_before_it_is_sent(api, expect):
    with connect(api.url) as connection:
        connection.sendall(
            f"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.key}\r\n{expect}"
            f"Content-Type: application/json\r\nContent-Length: {1 << 40}\r\n\r\n".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_oversize_head_and_a_nul_in_the_query_are_refused(api):
    api.get("/v1/sandboxes", headers={"X-Padding": "x" * 15_000}, expect=200)
    with connect(api.url) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\nX-Padding: " + b"x" * 33_000 + b"\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 431"
    assert_refused(api.get("/v1/sandboxes?name=a%00b"), 400, "invalid_request")


def test_a_connection_is_kept_through_refusals(api):
    connection = api.connect()
    connection.connect()
    first_socket = connection.sock
    for key, body, status in ((api.key, "{", 400), ("wrong", "{}", 401), (api.key, "[]", 422)):
        connection.request("POST", "/v1/sandboxes", body, JSON | {"Authorization": f"Bearer {key}"})
        reply = Reply(connection)
        assert (reply.status, bool(reply.stream.read())) == (status, True)
    assert connection.sock is first_socket
    connection.close()


@pytest.fixture(scope="module")
def strict_stack(make_module_stack):
    return make_module_stack(
        {"BERTH_API_MAX_CONNECTIONS": "8", "BERTH_API_CLIENT_TIMEOUT": "2s", "BERTH_WORKER_WARM_POOL": "0"}
        | {"BERTH_WORKER_MAX_SANDBOXES": "1"}
    )


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_silent_clients_cannot_keep_the_connections(strict_stack):
    crowd = [connect(strict_stack.url) for _ in range(8)]
    crowd[0].sendall(b"GET /health HTTP/1.1\r\nHost: x\r\nX-Never-Ends: ")
    crowd[1].sendall(b"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
    strict_stack.api.get("/v1/sandboxes", expect=200)
    for connection in crowd:
        with connection:
            assert is_closed(connection)


@pytest.mark.long
@pytest.mark.parametrize("head", ["X-Never-Ends: ", "Content-Type: application/json\r\nContent-Length: 99999\r\n\r\n"])
def test_a_head_or_a_json_body_cannot_trickle_for_ever(strict_stack, head):
    with connect(strict_stack.url) as connection:
        key = strict_stack.key
        connection.sendall(f"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n{head}".encode())
        wait_until(lambda: select.select([connection], [], [], 0)[0] or not connection.send(b" "), "the cut")
        assert is_closed(connection)


def test_the_timeout_spares_slow_commands_and_a_full_host_is_503(strict_stack):
    api = strict_stack.api
    with api.create() as sandbox:
        with api.events(f"{start(sandbox, 'sleep 3; echo streamed')}/events") as events:
            assert sandbox.sh("sleep 3; echo collected") == "collected\n"
            assert events.output().stdout == b"streamed\n"

        assert_refused(api.post("/v1/sandboxes", {}), 503, "capacity_unavailable")
        assert [listed.id for listed in api.sandboxes()] == [sandbox.id]


def test_an_absent_service_is_503_and_never_404(strict_stack):
    api = strict_stack.api
    supervisor = strict_stack.pid("supervisor")
    with api.create() as sandbox:
        bus = strict_stack.pid("nats-server")
        # A stopped supervisor restarts nothing.
        os.kill(supervisor, signal.SIGSTOP)
        try:
            os.kill(bus, signal.SIGKILL)
            wait_until(lambda: api.get("/health").status == 503, "the API to miss the bus")
            assert_refused(api.get(sandbox.path), 503, "service_unavailable")
        finally:
            os.kill(supervisor, signal.SIGCONT)
        strict_stack.wait_ready()
        assert sandbox.sh("echo back") == "back\n"
