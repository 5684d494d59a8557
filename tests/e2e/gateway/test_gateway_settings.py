"""What an operator can set: an upstream proxy, an opened range, and each sandbox's limits."""

import base64
import socket

import pytest
from harness.internet import HOST_ADDRESS, in_background
from harness.probe import Probe

pytestmark = pytest.mark.long

MAX_CONNECTIONS = 4


class CompanyProxy:
    """It knows one name that no DNS does."""

    def __init__(self, internet):
        self.site = internet.site("proxy.test")
        self.inner = internet.site("inner.test")
        del internet.records["inner.test"]
        self.heads = []
        self.site.serve(3128, self.tunnel)

    def tunnel(self, client):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1)
        self.heads.append(head.decode())
        host, port = head.split()[1].decode().split(":")
        address = {"inner.test": self.inner.address, HOST_ADDRESS: HOST_ADDRESS}.get(host)
        if not address:
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection((address, int(port))) as server:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            in_background(self.copy, server, client)
            self.copy(client, server)

    @staticmethod
    def copy(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            return


@pytest.fixture(scope="module")
def company(internet):
    return CompanyProxy(internet)


@pytest.fixture(scope="module")
def guest(make_module_stack, internet, company):
    settings = {
        "BERTH_WORKER_WARM_POOL": "0",
        "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256",
        "BERTH_GATEWAY_UPSTREAM_PROXY": "http://me:p%40ss@proxy.test:3128",
        "BERTH_GATEWAY_ALLOW_PRIVATE": f"{HOST_ADDRESS}/32",
        "BERTH_GATEWAY_MAX_CONNECTIONS": str(MAX_CONNECTIONS),
        "BERTH_GATEWAY_AUDIT_RATE": "10",
    }
    with make_module_stack(internet.settings | settings).api.create() as sandbox:
        probe = Probe(sandbox)
        probe.set_policy("inner.test", "blocked.test", {"ip": HOST_ADDRESS})
        yield probe


def test_connections_leave_through_the_upstream_proxy(guest, company):
    assert guest.fetch("inner.test").body == b"hello from inner.test"
    assert company.heads[-1].startswith("CONNECT inner.test:443 ")
    assert base64.b64encode(b"me:p@ss").decode() in company.heads[-1]

    refused = guest.fetch("blocked.test")
    assert (refused.status, b"the upstream proxy answered 403" in refused.body) == (502, True), refused
    assert guest.fetch("unlisted.test").status == 403
    assert "unlisted" not in "".join(company.heads)


def test_the_operator_can_open_a_range(guest):
    with socket.create_server((HOST_ADDRESS, 0)) as own:
        connection = guest.connect(HOST_ADDRESS, own.getsockname()[1])
        with own.accept()[0] as accepted:
            accepted.sendall(b"welcome")
        assert guest.receive(connection) == b"welcome"
        guest.close(connection)


def test_connections_are_limited(guest):
    held = [guest.connect("inner.test", 80) for _ in range(MAX_CONNECTIONS)]
    with pytest.raises(OSError):
        guest.fetch("inner.test", tls=False)
    assert guest.ask(held[0], "inner.test").status == 200
    for connection in held:
        guest.close(connection)
    assert guest.fetch("inner.test", tls=False).status == 200


def test_a_flood_is_counted_to_the_last(guest):
    def denials():
        return [record.get("count") or 1 for record in guest.audit(kind="dns", verdict="deny")]

    before = denials()
    guest.look_up_many("flood.test", 1500)
    after = denials()
    assert sum(after) - sum(before) == 1500
    assert len(after) - len(before) < 1500
