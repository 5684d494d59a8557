"""The outside world of a test run: a network namespace next to the run's own, with DNS, HTTP, TLS and TCP servers.

Names end in .test and addresses are from the documentation range. Neither namespace has a route anywhere else.
"""

import contextlib
import ctypes
import http.server
import itertools
import os
import socket
import ssl
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.message import Message

from .network import CLONE_NEWNET

HOST_ADDRESS = "198.51.100.1"
DNS_ADDRESS = "198.51.100.2"
FIRST_SERVER = 10
TYPE_A = 1


def in_background(work, *args):
    threading.Thread(target=work, args=args, daemon=True).start()


def run(command, *more):
    subprocess.run([*command.split(), *map(str, more)], check=True, capture_output=True)


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    is_tls: bool


class Handler(http.server.BaseHTTPRequestHandler):
    """What a route is given: `request_body`, `reply()`, and all of BaseHTTPRequestHandler."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.dispatch
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def dispatch(self):
        self.request_body = self.read_body()
        is_tls = isinstance(self.connection, ssl.SSLSocket)
        self.server.requests.append(Request(self.command, self.path, self.headers, self.request_body, is_tls))
        prefixes = [prefix for prefix in self.server.routes if self.path.startswith(prefix)]
        self.server.routes[max(prefixes, key=len)](self)

    def reply(self, body=b"", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Site:
    """One address, with HTTP on port 80 and HTTPS on 443.

    `routes` maps a path prefix to a function of a Handler. By default it answers "hello from NAME".
    `requests` is all that it was sent; `accepted` and `closed` count connections on all its ports.
    """

    def __init__(self, internet, address, names, certificate):
        self.internet, self.address, self.names = internet, address, names
        self.routes = {"": lambda handler: handler.reply(f"hello from {names[0]}")}
        self.requests = []
        self.accepted = self.closed = 0
        self._counting = threading.Lock()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        self.serve_http(80)
        self.serve_http(443, tls=True)

    def serve_http(self, port, *, tls=False):
        self.serve(port, lambda connection: Handler(connection, ("", 0), self), tls=tls)

    def serve(self, port, talk, *, tls=False):
        """Calls talk(socket) on a thread for each connection."""
        listener = self.internet.bind(self.address, port, socket.SOCK_STREAM)
        listener.listen(512)

        def converse(connection):
            with (
                contextlib.suppress(OSError, ValueError),
                self.tls.wrap_socket(connection, server_side=True) if tls else connection as stream,
            ):
                talk(stream)
            with self._counting:
                self.closed += 1

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    connection, _ = listener.accept()
                    with self._counting:
                        self.accepted += 1
                    in_background(converse, connection)

        in_background(accept)


class Internet:
    """`records` maps a name to its addresses, and `asked` lists the names that the DNS server has been asked for."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.records = {}
        self.asked = []
        self._numbers = itertools.count(FIRST_SERVER)
        self._sockets = []
        # The namespace lasts as long as this one thread, which makes everything that belongs there.
        self._inside = ThreadPoolExecutor(1)
        thread = self._inside.submit(self._unshare).result()
        run(f"ip link add outside type veth peer name inside netns {thread}")
        run(f"ip address add {HOST_ADDRESS}/24 dev outside")
        run("ip link set outside up")
        self.run_inside("ip link set inside up")
        self.run_inside(f"ip address add {DNS_ADDRESS}/24 dev inside")
        in_background(self._serve_dns, self.bind(DNS_ADDRESS, 53, socket.SOCK_DGRAM))
        self.ca = self._certify("ca", "-subj", "/CN=Test root", "-addext", "keyUsage=critical,keyCertSign")

    @staticmethod
    def _unshare():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        return threading.get_native_id()

    @property
    def settings(self):
        """What makes a stack resolve and trust here."""
        return {"BERTH_GATEWAY_RESOLVER": DNS_ADDRESS, "BERTH_GATEWAY_UPSTREAM_CA": str(self.ca)}

    def inside(self, work, *args, **options):
        """Calls a function in the namespace, such as subprocess.Popen for a real server."""
        return self._inside.submit(work, *args, **options).result()

    def run_inside(self, command):
        self.inside(run, command)

    def bind(self, address, port, kind):
        bound = self.inside(socket.socket, socket.AF_INET, kind)
        bound.bind((address, port))
        self._sockets.append(bound)
        return bound

    def _certify(self, name, *options):
        """The file holds the key and the certificate."""
        path = self.scratch / f"{name}.pem"
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        run(f"openssl req -x509 -days 2 {key} -keyout", path, "-out", f"{path}.crt", *options)
        with path.open("ab") as both, open(f"{path}.crt", "rb") as certificate:
            both.write(certificate.read())
        return path

    def certificate(self, *names, trusted=True):
        alternatives = ",".join(f"DNS:{name}" for name in names)
        leaf = ("-addext", f"subjectAltName={alternatives}", "-addext", "basicConstraints=CA:FALSE")
        issuer = ("-CA", self.ca, "-CAkey", self.ca) if trusted else ()
        return self._certify(os.urandom(8).hex(), "-subj", f"/CN={names[0]}", *leaf, *issuer)

    def new_address(self):
        address = f"198.51.100.{next(self._numbers)}"
        self.run_inside(f"ip address add {address}/24 dev inside")
        return address

    def site(self, *names, certificate=None):
        """A new address that all the names share."""
        site = Site(self, self.new_address(), names, certificate or self.certificate(*names))
        self.records |= {name: [site.address] for name in names}
        return site

    def _answer(self, query):
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += 1 + size
        name = ".".join(labels).lower()
        self.asked.append(name)
        (kind,) = struct.unpack_from("!H", query, end + 1)
        addresses = self.records.get(name, []) if kind == TYPE_A else []
        flags = 0x8180 if name in self.records else 0x8183
        records = b"".join(struct.pack("!HHHIH", 0xC00C, TYPE_A, 1, 0, 4) + socket.inet_aton(a) for a in addresses)
        return query[:2] + struct.pack("!5H", flags, 1, len(addresses), 0, 0) + query[12 : end + 5] + records

    def _serve_dns(self, server):
        with contextlib.suppress(OSError, TypeError, IndexError):
            while True:
                query, client = server.recvfrom(4096)
                server.sendto(self._answer(query), client)

    def close(self):
        for bound in self._sockets:
            # It wakes the thread that waits on it.
            with contextlib.suppress(OSError):
                bound.shutdown(socket.SHUT_RDWR)
            bound.close()
        run("ip link delete outside")
        self._inside.shutdown()
