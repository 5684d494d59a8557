"""A guest's ports, through sessions and exposures: HTTP, WebSocket and plain TCP."""

import hashlib
import http.client
import json
import random
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness import ROOT, Api, scaled, wait_until
from harness.sockets import open_socket
from websockets.exceptions import ConnectionClosed, InvalidStatus

MIB = 1 << 20
WEB, ECHO, DIGEST, GREETER, UNUSED = range(8000, 8005)
NOISE = random.Random(1).randbytes(MIB)


class Port:
    """A port session. `http` is a client that holds only its token."""

    def __init__(self, sandbox, port, protocol):
        session = sandbox.api.post(f"{sandbox.path}/port-sessions", {"port": port, "protocol": protocol}, expect=201)
        self.id = session.json["id"]
        self.url, self.token = session.json["attach"]["url"], session.json["attach"]["token"]
        self.http = Api(sandbox.api.url, self.token)

    def socket(self, rest=""):
        return open_socket(self.http, self.url + rest, self.token)

    def replying(self, raw, **options):
        """What a client gets when the guest's server sends exactly these bytes."""
        return self.http.post(f"{self.url}/verbatim", data=raw, **options)


def receive(socket):
    return socket.recv(timeout=scaled(60))


def read_all(socket):
    """Up to the empty message, or the socket's orderly close."""
    data = bytearray()
    for message in socket:
        if not message:
            break
        data += message
    return data


@pytest.fixture(scope="module")
def box(api, shared_sandbox):
    source = (ROOT / "tests/e2e/support/port_server.py").read_text()
    with api.events(f"{shared_sandbox.path}/commands", {"command": ["python3", "-c", source]}) as events:
        assert events.until("stdout").bytes.startswith(b"ready")
    return shared_sandbox


@pytest.fixture
def web(box):
    return Port(box, WEB, "http")


@pytest.mark.parametrize("route", ["session", "exposure"])
def test_any_method_reaches_any_path(api, box, web, route):
    api.post(f"{box.path}/ports/{WEB}/open", expect=200)
    client, url = (web.http, web.url) if route == "session" else (api, f"{box.path}/ports/{WEB}/proxy")
    for rest, target in (("", "/"), ("/a%2Fb//c:d/proxy?q=%20+&token=own", None)):
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            seen = client.request(method, url + rest, data=b"body", expect=200).json
            assert (seen["method"], seen["target"]) == (method, target or rest)
            assert seen["md5"] == hashlib.md5(b"body").hexdigest()
        head = client.request("HEAD", url + rest, expect=200)
        assert (head.body, int(head.headers["Content-Length"]) > 0) == (b"", True)

    connection = api.connect()
    for _ in range(2):
        connection.request("PROPFIND", f"{url}?q", headers={"Authorization": f"Bearer {client.key}"})
        seen = json.load(connection.getresponse())
        assert (seen["method"], seen["target"], seen["headers"]["X-Forwarded-Prefix"]) == ("PROPFIND", "/?q", url)
    connection.close()


@pytest.mark.nested
def test_large_bodies_pass_both_ways(web):
    for data in (NOISE * 8, iter([NOISE, NOISE * 7])):
        assert web.http.put(web.url, data=data, expect=200).json["md5"] == hashlib.md5(NOISE * 8).hexdigest()
    assert web.http.get(f"{web.url}/noise?16", expect=200).body == NOISE * 16


def test_a_reply_is_streamed_as_it_comes(web):
    with web.http.get(f"{web.url}/hold", stream=True, expect=200) as reply:
        assert reply.stream.read(5) == b"first"
        web.http.post(f"{web.url}/release", expect=204)
        assert reply.stream.read() == b"second"


def test_a_reply_that_comes_before_the_whole_request_arrives(web):
    web.http.post(f"{web.url}/refuse", data=NOISE * 16, expect=413)


def test_no_credential_reaches_the_guest(api, web):
    sent = {"Cookie": "a=b", "X-API-Key": api.key, "Connection": "X-Hop", "X-Hop": "1", "X-Own": "kept"}
    for key in (web.token, api.key):
        headers = api.get(web.url, key=key, headers=sent, expect=200).json["headers"]
        assert headers == {
            "Host": f"localhost:{WEB}",
            "X-Forwarded-Host": urlsplit(api.url).netloc,
            "X-Forwarded-Prefix": web.url,
            "Accept-Encoding": "identity",
            "X-Own": "kept",
            "Connection": "close",
        }
    for query in (f"x={web.token}", f"x={api.key.replace('_', '%5f')}"):
        web.http.get(f"{web.url}?{query}", expect=400)
    api.get(f"{web.url}?token={web.token}", key=None, expect=400)
    api.get(web.url, key=None, expect=401)


def test_a_page_cannot_act_with_the_origin_of_the_api(web):
    origin_wide = ["Set-Cookie", "Clear-Site-Data", "Service-Worker-Allowed", "Strict-Transport-Security", "Alt-Svc"]
    lines = [f"{name}: x" for name in origin_wide]
    lines += ["Content-Security-Policy: sandbox allow-scripts allow-same-origin", "Content-Type: text/html", "Empty:"]
    for status in (200, 204, 304, 404):
        reply = web.replying("\r\n".join([f"HTTP/1.1 {status} X", *lines, "", ""]).encode(), expect=status)
        [policy] = reply.headers.get_all("Content-Security-Policy")
        assert policy.split()[0] == "sandbox" and "allow-same-origin" not in policy
        assert reply.media_type == "text/html"
        assert not [name for name in origin_wide if name in reply.headers]
    web.http.get(f"{web.url}/worker.js", headers={"Service-Worker": "script"}, expect=403)


def test_a_redirect_cannot_lead_into_the_api(api, box, web):
    def redirect(location, status):
        return web.replying(f"HTTP/1.1 307 X\r\nLocation: {location}\r\n\r\n".encode(), expect=status)

    for location in (f"{box.path}:kill", f"{api.url}{box.path}:kill"):
        assert redirect(location, 307).headers["Location"] == f"{web.url}{box.path}:kill"
    assert redirect("https://login.test/a", 307).headers["Location"] == "https://login.test/a"
    assert "Location" not in redirect(f"../../../..{box.path}:kill", 502).headers


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"not http\r\n",
        b"HTTP/1.1 200 OK\r\nA: \0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nA: " + b"x" * 20_000 + b"\r\n\r\n",
        b"HTTP/1.1 101 Unasked\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    ],
    ids=["nothing", "garbage", "nul", "long", "upgrade"],
)
def test_a_broken_reply_is_a_bad_gateway(web, raw):
    error = web.replying(raw, expect=502).json
    web.http.contract.check(error, "SessionError")
    assert error["error"]["code"] == "upstream_error"


def test_a_reply_that_is_cut_does_not_look_whole(web):
    with pytest.raises(http.client.IncompleteRead):
        web.replying(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n100001\r\n" + NOISE)


def test_a_port_with_no_server_is_named(box):
    nothing = Port(box, UNUSED, "tcp")
    assert str(UNUSED) in nothing.http.get(nothing.url, expect=502).json["error"]["message"]
    with pytest.raises(InvalidStatus, match="502"):
        nothing.socket()


@pytest.mark.parametrize("protocols", [[], ["chat"]])
def test_a_websocket_passes_without_its_token(web, protocols):
    with open_socket(web.http, f"{web.url}/socket", subprotocols=[web.token, *protocols]) as socket:
        assert socket.subprotocol == (protocols or [web.token])[0]
        assert web.token not in receive(socket)
        socket.send("echo")
        assert receive(socket) == "echo"
    assert socket.close_code == 1000


def test_tcp_ends_each_direction_by_itself(box):
    with Port(box, DIGEST, "tcp").socket("?half_close=true") as socket:
        socket.send(NOISE * 4)
        socket.send(b"")
        assert list(socket) == [hashlib.md5(NOISE * 4).digest(), b""]
    with Port(box, GREETER, "tcp").socket() as socket:
        assert list(socket) == [b"hello"]
    with Port(box, ECHO, "tcp").socket() as socket:
        socket.send("text")
        with pytest.raises(ConnectionClosed, match="1003"):
            receive(socket)


def test_tcp_carries_on_across_a_pause_a_suspend_and_a_worker_restart(stack, box):
    breaks = [
        lambda: box.act("pause") and box.act("wake"),
        lambda: box.act("suspend") and box.act("wake"),
        lambda: stack.kill("berth-vmm-worker"),
        stack.wait_ready,
    ]
    with Port(box, ECHO, "tcp").socket("?half_close=true") as socket, ThreadPoolExecutor() as pool:
        echoed = pool.submit(read_all, socket)
        for disturb in breaks:
            socket.send(NOISE * 3)
            disturb()
        socket.send(b"")
        assert echoed.result(scaled(120)) == NOISE * 12


def test_connections_leave_nothing_in_the_guest(box):
    def descriptors():
        return int(box.sh("ls -l /proc/1/fd | grep -c socket: || true", user="root"))

    before = descriptors()
    web, echo = Port(box, WEB, "http"), Port(box, ECHO, "tcp")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: web.http.get(web.url, expect=200), range(20)))
    with echo.socket() as socket, web.http.get(f"{web.url}/noise?1000", stream=True):
        assert descriptors() >= 2
        box.api.delete(f"{box.path}/sessions/{echo.id}", expect=200)
        with pytest.raises(ConnectionClosed, match="1011"):
            receive(socket)
    wait_until(lambda: descriptors() <= before, "the tunnels to be dropped", timeout=20)


def test_an_exposure_serves_whom_it_says(api, box):
    port = f"{box.path}/ports/{WEB}"

    def statuses():
        return [api.get(f"{port}/proxy", key=key).status for key in (api.key, None, "e2b_" + "0" * 40)]

    def change(verb, body=None):
        exposure = api.post(f"{port}/{verb}", body, expect=200).json["exposure"]
        assert api.get(f"{box.path}/ports", expect=200).json == {"exposures": [exposure]}
        return exposure["port"], exposure["desired_state"], exposure["visibility"]

    assert change("open") == (WEB, "open", "private")
    assert statuses() == [200, 401, 401]
    assert change("open", {"protocol": "tcp", "visibility": "public"}) == (WEB, "open", "public")
    assert statuses() == [200, 200, 200]
    assert api.get(f"{port}/proxy", key="own").json["headers"]["Authorization"] == "Bearer own"
    api.get(f"{box.path}/ports/{ECHO}/proxy", key=None, expect=401)

    with open_socket(api, f"{port}/proxy/socket") as socket:
        receive(socket)
        assert change("close")[1] == "closed"
        assert statuses() == [404, 401, 401]
        with pytest.raises(ConnectionClosed):
            wait_until(lambda: socket.send("still there?") or not receive(socket), "the connection to end")

    for bad_port, body in (("0", None), ("65536", None), ("x", None), ("1", {"visibility": "all"})):
        api.post(f"{box.path}/ports/{bad_port}/open", body, expect=400)


def test_a_request_wakes_the_sandbox(box, web):
    box.act("pause")
    web.http.get(web.url, expect=200)
    assert box.state == "running"
