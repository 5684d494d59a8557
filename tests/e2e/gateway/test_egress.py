"""What a policy lets through, and that root in the guest gets nothing else past the gateway."""

import contextlib
import os
import re
import signal
import socket
import struct
import threading
from functools import partial
from pathlib import Path

import pytest
from harness import wait_until
from harness.internet import DNS_ADDRESS, HOST_ADDRESS
from harness.probe import Probe

GUEST, TAP = "169.254.0.2", "169.254.0.1"
TYPE_TXT, TYPE_AAAA = 16, 28
GREETING = b"220 ready\r\n"


def greet_and_echo(connection):
    connection.sendall(GREETING)
    while data := connection.recv(65536):
        connection.sendall(data)
    connection.sendall(b"bye")


def upgrade_and_echo(handler):
    handler.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
    while (data := handler.connection.recv(4096)) not in (b"", b"quit"):
        handler.connection.sendall(data)
    handler.close_connection = True


@pytest.fixture(scope="module")
def shared(internet):
    """An allowed name, and another owner's on the same address, as on a CDN."""
    site = internet.site("a.test", "neighbour.test", "deep.x.a.test")
    site.serve(2222, greet_and_echo)
    site.serve_http(8443, tls=True)
    site.routes["/away"] = lambda handler: handler.reply(status=302, headers={"Location": "http://b.test/"})
    site.routes["/echo"] = lambda handler: handler.reply(handler.request_body)
    site.routes["/socket"] = upgrade_and_echo
    return site


@pytest.fixture(scope="module")
def forbidden(internet):
    site = internet.site("b.test")
    site.serve(2222, greet_and_echo)
    return site


@pytest.fixture(scope="module")
def probe(net_stack):
    with net_stack.api.create() as sandbox:
        yield Probe(sandbox)


@pytest.fixture
def guest(probe, shared, forbidden):
    """Only a.test is allowed at first. Every test ends by checking that the others heard nothing."""
    probe.set_policy("a.test")
    shared.requests.clear()
    forbidden.accepted = 0
    yield probe
    assert forbidden.accepted == 0
    assert [request for request in shared.requests if "neighbour" in str(request.headers) + request.path] == []


def assert_denied(reply, *words):
    assert reply.status == 403, reply
    assert all(word.encode() in reply.body for word in words), reply


def is_stand_in(answer):
    code, (address,) = answer
    return code == 0 and address.startswith("169.254.")


def proxies(stack):
    root = stack.pid("berth-gateway")
    children = Path(f"/proc/{root}/task/{root}/children").read_text().split()
    return [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "berth-proxy\n"]


@pytest.mark.nested
@pytest.mark.parametrize("tls", [False, True])
def test_an_allowed_host_answers_and_another_is_told_why_not(guest, tls):
    assert guest.fetch("a.test", tls=tls).body == b"hello from a.test"
    assert_denied(guest.fetch("b.test", tls=tls), "b.test", "default action")
    port = 443 if tls else 80
    assert guest.audit(kind="egress", host="a.test", port=port, verdict="allow")
    assert guest.audit(kind="egress", host="b.test", port=port, verdict="deny")


def test_case_dots_and_wildcards(guest):
    guest.set_policy({"wildcard_domain": "*.A.test."}, "b.test", deny=["B.TEST."])
    assert guest.fetch("Deep.X.a.test.", tls=False).status == 200
    assert_denied(guest.fetch("a.test", tls=False), "default action")
    for spelling in ("b.test", "B.tEsT", "b.test."):
        assert_denied(guest.fetch(spelling, tls=False), "deny[0]")


def test_the_dialled_address_counts_for_nothing(guest, forbidden):
    guest.sandbox.sh(f"echo {forbidden.address} a.test >>/etc/hosts", user="root")
    try:
        for tls in (False, True):
            assert guest.fetch("a.test", tls=tls).body == b"hello from a.test"
    finally:
        guest.sandbox.sh("sed -i '$d' /etc/hosts", user="root")


def test_an_allowed_name_opens_no_other_on_its_address(guest, shared):
    guest.set_policy({"domain": "a.test", "ports": [80, 443, 8443]})
    assert guest.look_up("a.test") == (0, [shared.address])
    for name, port in ((None, 80), ("a.test", 443), ("a.test", 8443)):
        kept = guest.connect(shared.address, port, name)
        assert guest.ask(kept, "a.test").status == 200
        assert_denied(guest.ask(kept, "neighbour.test"), "neighbour.test")
    for port in (443, 8443):
        assert_denied(guest.fetch("neighbour.test", address=shared.address, port=port))
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            guest.connect(shared.address, port, tls=True)
    assert_denied(guest.ask_raw(guest.connect(shared.address, 80), b"GET / HTTP/1.0\r\n\r\n"))
    assert_denied(guest.fetch(shared.address, tls=False))


@pytest.mark.parametrize(
    "head",
    [
        b"GET http://neighbour.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        b"CONNECT neighbour.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test\r\nHost: neighbour.test\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test\r\n neighbour.test\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test\nHost: neighbour.test\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test:80@neighbour.test\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 0\r\nContent-Length: 40\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length : 40\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: x\r\nTransfer-Encoding: chunked\t\r\n\r\n",
        b"POST / HTTP/1.0\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    ],
)
def test_an_ambiguous_request_goes_nowhere(guest, shared, head):
    smuggled = b"GET / HTTP/1.1\r\nHost: neighbour.test\r\n\r\n"
    assert guest.ask_raw(guest.connect(shared.address, 80), head + smuggled).status == 400
    assert shared.requests == []


def test_methods_and_paths(guest, shared):
    guest.set_policy(
        {"domain": "a.test", "methods": ["GET"], "path_prefix": "/open"},
        deny=[{"domain": "a.test", "path_prefix": "/open/admin"}],
    )
    allowed = ["/open", "/open/@scope%2fname?up=../..", "/open/administrator"]
    for path in allowed:
        assert guest.fetch("a.test", path, tls=False).status == 200
    assert_denied(guest.fetch("a.test", "/open/x", method="DELETE"))
    escapes = ["/opener", "/open/../x", "/open/%2e%2e/x", "/open/%252e%252E%2fx", "/open/..;/x", "/open/..\\x"]
    for path in [*escapes, "/open/admin", "/open//admin/", "/open/%61dmin", "/open/ADMIN", "/open/admin;x"]:
        assert_denied(guest.fetch("a.test", path, tls=False))
    assert [request.path for request in shared.requests] == allowed

    kept = guest.connect("a.test", 80)
    for path in ("/open/first", "/open/second"):
        assert guest.ask(kept, "a.test", path).status == 200
        assert len(guest.audit(path=path, verdict="allow")) == 1


def test_a_redirect_is_judged_like_any_request(guest):
    assert guest.sandbox.sh("curl -sL -o /dev/null -w '%{http_code} %{url_effective}' a.test/away") == (
        "403 http://b.test/"
    )


def assert_denied_on_other_port(guest, host, port, reason, **options):
    """Off the web's ports a client that is slow to speak is judged without its request, and reset."""
    with contextlib.suppress(OSError):
        assert_denied(guest.fetch(host, "/health", tls=False, port=port, **options), reason)


def test_a_name_that_turns_private_is_refused(guest, internet, net_stack):
    """The addresses here are the run's own, where its API and bus listen. The decision alone is tested for others."""
    moved = internet.site("moved.test")
    api_port = int(net_stack.url.rsplit(":", 1)[1])
    with socket.create_server((HOST_ADDRESS, 80)) as own:
        own.setblocking(False)
        guest.set_policy({"domain": "moved.test", "ports": [80, api_port]}, default="allow")
        assert guest.fetch("moved.test", tls=False).status == 200
        internet.records["moved.test"] = ["127.0.0.1"]
        assert_denied_on_other_port(guest, "moved.test", api_port, "loopback", address=moved.address)
        assert_denied(guest.fetch("moved.test", tls=False, address=moved.address), "loopback")
        assert is_stand_in(guest.look_up("moved.test"))
        internet.records["moved.test"] = [HOST_ADDRESS]
        assert_denied(guest.fetch("moved.test", tls=False, address=moved.address), "own address")
        assert is_stand_in(guest.look_up("moved.test"))
        with pytest.raises(BlockingIOError):
            own.accept()


def test_no_policy_opens_the_host_or_another_sandbox(guest, shared, net_stack):
    guest.set_policy({"cidr": "0.0.0.0/0"}, default="allow")
    assert guest.fetch(shared.address, tls=False).status == 200
    bus_port = int(re.search(r"127\.0\.0\.1:(\d+)", (net_stack.footprint.run_dir / "nats.conf").read_text())[1])
    with socket.create_server(("", 0)) as own, net_stack.api.create() as other:
        own.setblocking(False)
        other.sh("mkfifo ready; python3 -u -m http.server 8000 >ready 2>/tmp/heard & read -r _ <ready")
        other.sh(f"curl -s {GUEST}:8000/twin")
        for address in (HOST_ADDRESS, TAP):
            for port in (own.getsockname()[1], int(net_stack.url.rsplit(":", 1)[1]), bus_port, 8000):
                assert_denied_on_other_port(guest, address, port, "only the operator")
                wait_until(partial(guest.audit, host=address, port=port, verdict="deny"), "the record of the denial")
        with pytest.raises(OSError, match="refused"):
            guest.connect(GUEST, 8000)
        with pytest.raises(BlockingIOError):
            own.accept()
        assert "/health" not in other.sh("cat /tmp/heard")


def test_dns_carries_nothing_out(guest, internet, shared):
    for tcp in (False, True):
        assert guest.look_up("a.test", tcp=tcp) == (0, [shared.address])
        assert guest.look_up("a.test", TYPE_AAAA, tcp=tcp) == (0, [])
        assert is_stand_in(guest.look_up("marker.b.test", tcp=tcp, server=DNS_ADDRESS))
        assert guest.look_up("marker.b.test", TYPE_TXT, tcp=tcp) == (0, [])
    assert_denied(guest.fetch("marker.b.test"))
    assert "a.test" in internet.asked
    assert not [name for name in internet.asked if "marker" in name]
    assert len(guest.audit(kind="dns", host="marker.b.test", verdict="deny")) >= 4


def checksummed(header):
    total = sum(struct.unpack(f"!{len(header) // 2}H", header))
    return header[:10] + struct.pack("!H", 0xFFFF - total % 0xFFFF) + header[12:]


def frame(source, target, protocol, payload, *, fragment=0, vlan=b""):
    addresses = socket.inet_aton(source) + socket.inet_aton(target)
    header = checksummed(struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), 1, fragment, 64, protocol, 0) + addresses)
    return bytes.fromhex("0600a9fe0001 0600a9fe0002") + vlan + b"\x08\x00" + header + payload


def datagram(source_port, port, payload):
    return struct.pack("!4H", source_port, port, 8 + len(payload), 0) + payload


def test_no_other_kind_of_packet_gets_through(guest, internet, forbidden):
    guest.set_policy(default="allow")

    def query(label):
        name = bytes([len(label)]) + label.encode() + b"\x04test\x00"
        return datagram(4000, 53, struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + name + b"\x00\x01\x00\x01")

    heard = internet.bind(forbidden.address, 4000, socket.SOCK_DGRAM)
    pinged = internet.inside(socket.socket, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    more_fragments, udp = 0x2000, socket.IPPROTO_UDP
    address6 = socket.inet_pton(socket.AF_INET6, "2001:db8::1")
    ipv6 = struct.pack("!IHBB", 6 << 28, len(query("six")), udp, 64) + address6 * 2 + query("six")
    guest.send_frames(
        [
            frame("169.254.0.3", DNS_ADDRESS, udp, query("forged")),
            frame(GUEST, DNS_ADDRESS, udp, query("tagged"), vlan=b"\x81\x00\x00\x05"),
            frame(GUEST, DNS_ADDRESS, udp, query("pieces")[:16], fragment=more_fragments),
            frame(GUEST, DNS_ADDRESS, udp, query("pieces")[16:], fragment=2),
            bytes.fromhex("0600a9fe0001 0600a9fe0002 86dd") + ipv6,
            frame(GUEST, forbidden.address, socket.IPPROTO_ICMP, b"\x08\x00\xf7\xff\x00\x00\x00\x00"),
            frame(GUEST, DNS_ADDRESS, udp, query("honest")),
        ]
    )
    with pytest.raises(OSError, match="refused"):
        guest.send_datagram(forbidden.address, 4000, b"data")

    wait_until(lambda: "honest.test" in internet.asked, "the well-formed query, which was sent last")
    assert not {"forged.test", "tagged.test", "pieces.test", "six.test"} & set(internet.asked)
    for listener in (heard, pinged):
        with pytest.raises(BlockingIOError):
            listener.recv(100, socket.MSG_DONTWAIT)
    pinged.close()
    assert sum(record.get("count") or 0 for record in guest.audit(kind="egress", verdict="deny")) >= 5


def test_a_forged_dns_reply_opens_nothing(guest, shared, forbidden):
    guest.set_policy({"domain": "a.test", "ports": [2222]})
    question = b"\x01a\x04test\x00\x00\x01\x00\x01"
    answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton(forbidden.address)
    reply = struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0) + question + answer
    guest.send_frames(
        [
            frame(source, target, socket.IPPROTO_UDP, datagram(53, 53, reply))
            for source in (GUEST, TAP, DNS_ADDRESS)
            for target in (GUEST, TAP)
        ]
    )
    assert guest.look_up("a.test") == (0, [shared.address])
    with pytest.raises(OSError, match="reset"):
        guest.receive(guest.connect(forbidden.address, 2222))


def test_a_server_may_speak_first_and_either_side_may_finish(guest):
    guest.set_policy({"domain": "a.test", "ports": [2222]})
    connection = guest.connect("a.test", 2222)
    assert guest.receive(connection, len(GREETING)) == GREETING
    guest.send(connection, b"\x00\x01binary")
    guest.finish(connection)
    assert guest.receive(connection) == b"\x00\x01binarybye"
    with pytest.raises(OSError, match="reset"):
        guest.receive(guest.connect("b.test", 2222))
    assert guest.audit(kind="egress", host="b.test", port=2222, verdict="deny")
    assert_denied(guest.fetch("a.test", tls=False))


@pytest.mark.parametrize("port", [2222, 8080])
def test_a_server_that_talks_on_learns_that_the_guest_has_gone(guest, internet, port):
    name = f"talker{port}.test"
    site = internet.site(name)
    head = b"HTTP/1.1 200 OK\r\n\r\n"
    guest_has_gone = threading.Event()

    def talk(connection):
        if port == 8080:
            connection.recv(4096)
        connection.sendall(head)
        guest_has_gone.wait()
        while True:
            connection.sendall(b"." * 1024)

    site.serve(port, talk)
    guest.set_policy({"domain": name, "ports": [port]})
    connection = guest.connect(name, port)
    if port == 8080:
        guest.send(connection, f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
    assert guest.receive(connection, len(head)).startswith(b"HTTP/1.1 200")
    guest.close(connection)
    guest_has_gone.set()
    wait_until(lambda: site.closed == 1, "the server to see the end")


def test_tls_and_http_cannot_pose_as_another_protocol(guest):
    guest.set_policy({"domain": "a.test", "ports": [2222]})
    slow = guest.connect("a.test", 2222)
    guest.send(slow, b"GET / H")
    assert guest.receive(slow, len(GREETING) + 7) == GREETING + b"GET / H"
    guest.send(slow, b"TTP/1.1\r\nHost: neighbour.test\r\n\r\n")
    with pytest.raises(OSError, match="reset"):
        guest.receive(slow)

    warning_first = guest.connect("a.test", 2222)
    assert guest.receive(warning_first, len(GREETING)) == GREETING
    guest.send(warning_first, b"\x15\x03\x03\x00\x02\x01\x5a")
    with pytest.raises(OSError, match="reset"):
        guest.receive(warning_first)

    plain = guest.connect("a.test", 2222)
    guest.send(plain, b"x" * 20000)
    assert guest.receive(plain, len(GREETING) + 20000) == GREETING + b"x" * 20000


def test_address_rules(guest, shared, forbidden):
    guest.set_policy("b.test", {"cidr": "198.51.100.0/24"}, deny=[{"ip": forbidden.address}])
    assert guest.receive(guest.connect(shared.address, 2222), len(GREETING)) == GREETING
    assert_denied(guest.fetch(forbidden.address, tls=False), "deny[0]")
    assert_denied(guest.fetch("b.test", address=shared.address), "deny[0]")


@pytest.mark.parametrize("name", [None, "a.test"])
@pytest.mark.parametrize("closer", ["client", "server"])
def test_websocket(guest, shared, name, closer):
    connection = guest.connect("a.test", 443 if name else 80, name)
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    assert guest.ask(connection, "a.test", "/socket", headers=upgrade).status == 101
    guest.send(connection, b"\x81\x02hi")
    assert guest.receive(connection, 4) == b"\x81\x02hi"
    closed = shared.closed
    if closer == "client":
        guest.close(connection)
        wait_until(lambda: shared.closed > closed, "the server to see the close")
    else:
        guest.send(connection, b"quit")
        assert guest.receive(connection) == b""


def test_bodies_stream_both_ways(guest, shared):
    def answer_half_way(connection):
        heard = b""
        while not heard.endswith(b"first"):
            heard += connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nearly")
        connection.sendall(connection.recv(5))

    shared.serve(8444, answer_half_way, tls=True)
    guest.set_policy({"domain": "a.test", "ports": [80, 8444]})
    connection = guest.connect("a.test", 8444, "a.test")
    guest.send(connection, b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 10\r\n\r\nfirst")
    assert guest.receive(connection, 44).endswith(b"\r\n\r\nearly")
    guest.send(connection, b"later")
    assert guest.receive(connection, 5) == b"later"

    script = """head -c 2000000 /dev/urandom >/tmp/up
        for how in 'X-Sized: 1' 'Transfer-Encoding: chunked'; do
            curl -sSf -H "$how" --data-binary @/tmp/up http://a.test/echo | cmp - /tmp/up || exit; done"""
    guest.sandbox.sh(script)


def test_http2_needs_an_exemption(guest, internet):
    assert guest.ask(guest.connect("a.test", 443, "a.test", alpn=["h2", "http/1.1"]), "a.test").status == 200
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        guest.connect("a.test", 443, "a.test", alpn=["h2"])
    assert "tls_interception_exemptions" in guest.audit(host="a.test", verdict="deny")[-1]["reason"]

    roots = Path(f"{internet.ca}.crt").read_text()
    for passing in ({"tls_interception_exemptions": [{"domain": "a.test"}]}, {"tls_interception": "off"}):
        guest.set_policy("a.test", **passing)
        assert guest.ask(guest.connect("a.test", 443, "a.test", alpn=["h2"], roots=roots), "a.test").status == 200
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        guest.connect("b.test", 443, "b.test", roots=roots)


def test_upstream_certificates_are_verified(guest, internet):
    sites = {
        "self-signed": internet.site("self.test", certificate=internet.certificate("self.test", trusted=False)),
        "mismatch": internet.site("other.test", certificate=internet.certificate("a.test")),
    }
    guest.set_policy("self.test", "other.test")
    for problem, site in sites.items():
        reply = guest.fetch(site.names[0])
        assert (reply.status, problem.encode() in reply.body, site.requests) == (502, True, []), reply


def test_a_change_of_policy_reaches_open_connections(guest):
    guest.set_policy({"domain": "a.test", "ports": [443, 2222]})
    raw, kept = guest.connect("a.test", 2222), guest.connect("a.test", 443, "a.test")
    assert guest.receive(raw, len(GREETING)) == GREETING
    assert guest.ask(kept, "a.test").status == 200

    guest.set_policy("a.test")
    with pytest.raises(OSError, match="reset"):
        guest.receive(raw)
    assert guest.ask(kept, "a.test").status == 200
    guest.set_policy()
    with pytest.raises(OSError):
        guest.ask(kept, "a.test")


def test_a_new_rule_for_a_name_does_not_cover_an_address_that_the_guest_chose(guest, shared, internet):
    roots = Path(f"{internet.ca}.crt").read_text()
    guest.set_policy(default="allow")
    unread = guest.connect(shared.address, 443, "a.test", roots=roots)
    assert guest.ask(unread, "a.test").status == 200
    guest.set_policy("a.test", tls_interception="off")
    with pytest.raises(OSError):
        guest.ask(unread, "a.test")

    by_name = guest.connect("a.test", 443, "a.test", roots=roots)
    guest.set_policy("a.test", "c.test", tls_interception="off")
    assert guest.ask(by_name, "a.test").status == 200
    guest.set_policy("a.test")
    with pytest.raises(OSError):
        guest.ask(by_name, "a.test")


@pytest.mark.slow
def test_closed_connections_do_not_pile_up(guest, shared, net_stack):
    assert guest.fetch("a.test", tls=False).status == 200
    (proxy,) = proxies(net_stack)
    held, closed = len(os.listdir(f"/proc/{proxy}/fd")), shared.closed
    assert guest.churn(shared.address, "a.test", 1100) == 1100
    wait_until(lambda: shared.closed >= closed + 1100, "the server to see each close")
    wait_until(lambda: len(os.listdir(f"/proc/{proxy}/fd")) <= held, "the proxy to close its ends")


def test_the_proxy_is_confined_and_only_there_when_used(guest, net_stack):
    assert guest.fetch("a.test").status == 200
    with net_stack.api.create() as quiet:
        quiet.sh("true")
        (proxy,) = proxies(net_stack)
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{proxy}/status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert "0" not in status["Uid"].split()
    assert Path(f"/proc/{proxy}/environ").read_bytes() == b""
    assert os.readlink(f"/proc/{proxy}/ns/net") != os.readlink("/proc/thread-self/ns/net")


def test_without_a_gateway_nothing_is_reached(guest, shared, net_stack):
    kept = guest.connect("a.test", 80)
    assert guest.ask(kept, "a.test").status == 200
    supervisor = net_stack.pid("supervisor")
    gateway = net_stack.pid("berth-gateway")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(gateway, signal.SIGKILL)
        with contextlib.suppress(OSError):
            assert guest.receive(kept) == b""
        accepted = shared.accepted
        with pytest.raises(OSError):
            guest.fetch("a.test", address=shared.address, tls=False)
        assert shared.accepted == accepted
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: net_stack.pid("berth-gateway") not in (None, 0, gateway), "another gateway")
    net_stack.wait_ready()
    assert guest.fetch("a.test").status == 200
    assert_denied(guest.fetch("b.test"))


@pytest.mark.nested
def test_the_policy_outlives_a_suspend_and_the_worker(guest, net_stack):
    guest.sandbox.act("suspend")
    net_stack.kill("berth-vmm-worker")
    net_stack.wait_ready()
    assert guest.fetch("a.test").status == 200
    assert_denied(guest.fetch("b.test"))
