"""A client that adds as little as it can: one connection, kept open, and no validation."""

import base64
import json
import socket
import time
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

TIMEOUT_S = 120


def elapsed_ms(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - started) * 1000


class Client:
    def __init__(self, stack):
        address = urlsplit(stack.url)
        self.address = address.hostname, address.port
        self.key = stack.key
        self.buffer = memoryview(bytearray(1 << 20))
        self.connect()

    def dial(self):
        connection = socket.create_connection(self.address, timeout=TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def connect(self):
        self.socket = self.dial()
        self.file = self.socket.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def head(self, method, path, size=0, token=None, media_type="application/json"):
        return (
            f"{method} {path} HTTP/1.1\r\nHost: {self.address[0]}:{self.address[1]}\r\n"
            f"Authorization: Bearer {token or self.key}\r\nContent-Type: {media_type}\r\nContent-Length: {size}\r\n\r\n"
        ).encode()

    def _read_head(self):
        status = self.file.readline()
        fields = dict(line.lower().rstrip().split(b": ", 1) for line in iter(self.file.readline, b"\r\n"))
        assert status.startswith(b"HTTP/1.1 2"), status + self.file.read(int(fields.get(b"content-length", 0)))
        return fields

    def call(self, method, path, body=None):
        content = b"" if body is None else json.dumps(body).encode()
        self.socket.sendall(self.head(method, path, len(content)) + content)
        return self.read_json()

    def read_json(self):
        """None for a reply with no body."""
        return json.loads(self.file.read(int(self._read_head().get(b"content-length", 0))) or "null")

    def operate(self, method, path, body=None):
        operation = self.call(method, f"{path}?wait=true", body)["operation"]
        assert operation["state"] == "succeeded", operation
        return f"/v1/sandboxes/{operation['target_id']}"

    def create(self, fields=None):
        """Returns the sandbox's path."""
        return self.operate("POST", "/v1/sandboxes", fields or {})

    def run(self, sandbox, argv=("/bin/true",)):
        reply = self.call("POST", f"{sandbox}/exec", {"command": argv})
        assert reply["exit_code"] == 0, reply

    def upload(self, path, content):
        self.socket.sendall(self.head("PUT", path, len(content), media_type="application/octet-stream"))
        self.socket.sendall(content)
        self.read_json()

    def download(self, path, size, token=None):
        self.socket.sendall(self.head("GET", path, token=token))
        fields = self._read_head()
        assert int(fields[b"content-length"]) == size, fields
        while size > 0:
            got = self.file.readinto(self.buffer[:size])
            assert got, "the download was cut"
            size -= got
        if fields.get(b"connection") == b"close":
            self.close()
            self.connect()


class Terminal:
    """A terminal session's WebSocket, with no thread between the socket and the clock."""

    def __init__(self, client, sandbox):
        attach = client.call("POST", f"{sandbox}/terminal-sessions", {"command": ["/bin/cat"]})["attach"]
        self.socket = client.dial()
        self.protocol = ClientProtocol(parse_uri("ws://{}:{}".format(*client.address) + urlsplit(attach["url"]).path))
        self.sequence = 0
        request = self.protocol.connect()
        request.headers["Authorization"] = f"Bearer {attach['token']}"
        self.protocol.send_request(request)
        self._exchange(b'"process_started"')

    def _exchange(self, awaited):
        self.socket.sendall(b"".join(self.protocol.data_to_send()))
        while True:
            data = self.socket.recv(65536)
            assert data, "the terminal closed"
            self.protocol.receive_data(data)
            frames = [event for event in self.protocol.events_received() if isinstance(event, Frame)]
            if any(frame.opcode is Opcode.TEXT and awaited in bytes(frame.data) for frame in frames):
                return

    def echo_ms(self):
        self.sequence += 1
        key = {"type": "input", "seq": self.sequence, "data_base64": base64.b64encode(b"x").decode()}
        self.protocol.send_text(json.dumps(key).encode())
        return elapsed_ms(self._exchange, b'"stdout"')
