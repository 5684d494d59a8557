"""What the tests of unruly clients and guests share."""

import contextlib
import http.client
import json
import re
import resource
import select
from pathlib import Path

from harness import SERVICES

from support.api import connect

LOG_GROWTH_MAX_BYTES = 64 * 1024


def status_number(pid, name):
    return int(re.search(rf"^{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1])


@contextlib.contextmanager
def unharmed(stack, *, api_mib=32, others_mib=32):
    """No service may restart, log much, or at its peak have grown by more than that."""
    pids = {name: entry["pid"] for name, entry in stack.status().items()}
    for pid in pids.values():
        # This resets the peak.
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = {name: (status_number(pid, "VmRSS"), len(stack.log(name))) for name, pid in pids.items()}
    yield
    assert {name: entry["pid"] for name, entry in stack.status().items()} == pids
    for name in SERVICES:
        rss_kib, log_bytes = before[name]
        grown_mib = (status_number(pids[name], "VmHWM") - rss_kib) // 1024
        print(f"{name} grew by {grown_mib} MiB")
        # A sanitizer's own memory would drown the program's.
        assert grown_mib <= (api_mib if name == "berth-api" else others_mib) or stack.is_sanitized, name
        assert len(stack.log(name)) - log_bytes <= LOG_GROWTH_MAX_BYTES, name


class Crowd(contextlib.ExitStack):
    """Bare connections, which are closed together."""

    def __init__(self, url):
        super().__init__()
        self.url = url
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def send(self, data):
        connection = self.enter_context(connect(self.url))
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.sendall(data)
        return connection

    def ask(self, api, method, path, body=b"", *, size=None):
        """Declares `size`, if that is given, whatever it sends."""
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {size or len(body)}\r\n\r\n"
        )
        return self.send(head.encode() + body)


def take_answers(connections):
    """The status and JSON body of each reply that has begun. Their connections are closed, and leave the set."""
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    ready = {fd for fd, _ in poll.poll(0)}
    for connection in [each for each in connections if each.fileno() in ready]:
        connections.remove(connection)
        with connection, http.client.HTTPResponse(connection) as reply:
            reply.begin()
            yield reply.status, json.load(reply)


def status_of(connection):
    return int(connection.recv(len("HTTP/1.1 200")).split()[1])
