"""A guest's servers, by E2B's host names and by its headers."""

import hashlib
import json
import socket
import subprocess
from urllib.parse import urlsplit

import e2b
import pytest
from harness import ROOT, Reply, scaled
from harness.e2b_clients import pointed_at
from websockets.sync.client import connect

WEB, UNUSED = 8000, 8009
TOKEN = "E2B-Traffic-Access-Token"
PAGE = b"HTTP/1.1 302 Found\r\nLocation: /next\r\nSet-Cookie: a=1\r\nX-Accel-Redirect: /x\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture(scope="module")
def public(stack):
    with pointed_at(stack), e2b.Sandbox.create(timeout=3600) as box:
        box.files.write("server.py", (ROOT / "tests/e2e/support/port_server.py").read_text())
        server = box.commands.run("exec python3 -S server.py", background=True, timeout=0)
        assert next(iter(server))[0].startswith("ready")
        server.disconnect()
        yield box


@pytest.fixture(scope="module")
def private(public):
    """The same server, running, behind a token and a mask."""
    snapshot = public.create_snapshot()
    network = {"allow_public_traffic": False, "mask_request_host": "app.internal:${PORT}"}
    with e2b.Sandbox.create(snapshot.snapshot_id, timeout=3600, network=network) as box:
        e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)
        yield box


def by_name(box, port=WEB):
    return {"Host": box.get_host(port)}


def by_headers(box, port=WEB):
    return {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": str(port)}


def visit(api, headers, path="/", body=None):
    connection = api.connect()
    connection.request("GET" if body is None else "POST", path, body, headers)
    with Reply(connection) as reply:
        reply.body = reply.stream.read()
    return reply


def test_curl_needs_no_dns_for_a_port(public):
    url = f"http://{public.get_host(WEB)}/a%20b?c=d"
    seen = json.loads(subprocess.run(["curl", "-fsS", url], capture_output=True, check=True).stdout)
    assert (seen["target"], seen["headers"]["Host"]) == ("/a%20b?c=d", public.get_host(WEB))


@pytest.mark.parametrize("way", [by_name, by_headers])
def test_bodies_and_websockets_pass(api, public, way):
    body = bytes(range(256)) * 2000
    assert visit(api, way(public), "/", body).json["md5"] == hashlib.md5(body).hexdigest()

    headers = way(public)
    address = urlsplit(api.url)
    url = f"ws://{headers.pop('Host', address.netloc)}/socket"
    line = socket.create_connection((address.hostname, address.port))
    with connect(url, sock=line, additional_headers=headers, subprotocols=["chat"], open_timeout=scaled(60)) as chat:
        assert chat.subprotocol == "chat" and json.loads(chat.recv(scaled(60)))["target"] == "/socket"
        chat.send("ping")
        assert chat.recv(scaled(60)) == "ping"


def test_a_guests_origin_serves_nothing_but_that_guest(api, public, private):
    key = {"Authorization": f"Bearer {api.key}", "X-API-Key": api.key}
    for path in ("/v1/sandboxes", "/v2/sandboxes", "/health", "/files"):
        assert visit(api, by_name(public) | key, path).json["target"] == path
    elsewhere = by_headers(private) | {TOKEN: private.traffic_access_token}
    assert visit(api, by_name(public) | elsewhere).json["headers"]["Host"] == public.get_host(WEB)


def test_a_page_has_cookies_at_its_own_origin_and_no_power_at_the_apis(api, public):
    own = visit(api, by_name(public), "/verbatim", PAGE).headers
    assert (own["Set-Cookie"], own["Location"], own["Content-Security-Policy"]) == ("a=1", "/next", None)
    shared = visit(api, by_headers(public), "/verbatim", PAGE).headers
    assert shared["Set-Cookie"] is None and shared["Content-Security-Policy"].startswith("sandbox")
    assert own["X-Accel-Redirect"] is shared["X-Accel-Redirect"] is None

    sent = {"Cookie": "a=1", "X-API-Key": api.key, "X-Own": "1"}
    assert visit(api, by_name(public) | sent).json["headers"]["Cookie"] == "a=1"
    assert {*sent, *by_headers(public)} & {*visit(api, by_headers(public) | sent).json["headers"]} == {"X-Own"}


@pytest.mark.parametrize("way", [by_name, by_headers])
def test_a_private_port_needs_its_own_token(api, public, private, way):
    assert public.traffic_access_token is None
    for token in ({}, {TOKEN: ""}, {TOKEN: private._envd_access_token}, {TOKEN: public._envd_access_token}):
        assert visit(api, way(private) | token).status == 403
    seen = visit(api, way(private) | {TOKEN: private.traffic_access_token}).json["headers"]
    assert seen["Host"] == f"app.internal:{WEB}" and private.traffic_access_token not in str(seen)


@pytest.mark.parametrize("way", [by_name, by_headers])
def test_the_guest_hears_that_its_owner_calls_but_never_the_token(api, public, private, way):
    def seen(token):
        headers = visit(api, way(public) | {"X-Access-Token": token, "X-Berth-Owner": "forged"}).json["headers"]
        return headers.get("X-Berth-Owner"), headers.get("X-Access-Token")

    assert seen(public._envd_access_token) == ("1", None)
    assert seen("the server's own") == (None, "the server's own")
    assert seen(private._envd_access_token)[0] is None


def test_a_closed_port_and_an_absent_sandbox_are_told_apart(api, public):
    closed = {"code": 502, "message": "The sandbox is running but port is not open", "sandboxId": public.sandbox_id}
    assert visit(api, by_name(public, UNUSED)).json == closed | {"port": UNUSED}
    absent = visit(api, {"Host": f"{WEB}-{'0' * 32}.localhost"})
    assert (absent.status, absent.json["message"]) == (502, "The sandbox was not found")
    assert visit(api, by_headers(public, 65536)).status == 400
