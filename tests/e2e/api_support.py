"""What the tests of the HTTP API share."""

import hashlib
import json
import secrets
import socket
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from harness import Api, scaled


def unknown(prefix):
    """A well-formed ID of nothing."""
    return f"{prefix}_{uuid.uuid4()}"


def fresh_key():
    return {"Idempotency-Key": secrets.token_hex(8)}


def assert_refused(reply, status, code, **details):
    error = reply.json.get("error", reply.json)
    assert (reply.status, error["code"]) == (status, code), reply
    assert error["message"]
    assert error["retryable"] == ("Retry-After" in reply.headers)
    given = error.get("details", {}) if "error" in reply.json else reply.details
    assert details.items() <= given.items(), reply


def connect(url):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), timeout=scaled(60))


def start(sandbox, script, **fields):
    """Starts a shell script, and returns the path of its process."""
    body = {"command": ["sh", "-c", script], "start": True, **fields}
    process_id = sandbox.api.post(f"{sandbox.path}/commands", body, expect=201).json["process_id"]
    return f"{sandbox.path}/processes/{process_id}"


def service_settings(stack):
    """The variables that `berth up` gave the stack's services."""
    entries = Path(stack.footprint.run_dir, "environment").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def add_tenant(stack):
    """A client with a new tenant's key. No route makes one, so this asks the stack's broker as `berth up` does."""
    settings = service_settings(stack)
    key = "e2b_" + secrets.token_hex(20)
    name = secrets.token_hex(4).encode()
    key_add_request = b"\x0a\x08" + name + b"\x12\x20" + hashlib.sha256(key.encode()).digest()
    login = json.dumps({"user": "berth", "pass": settings["BERTH_BUS_PASSWORD"], "verbose": False}).encode()
    with connect(settings["BERTH_BUS_URL"]) as bus, bus.makefile("rb") as lines:
        bus.sendall(b"CONNECT %s\r\nSUB answer 1\r\n" % login)
        bus.sendall(b"PUB broker.key_add answer %d\r\n%s\r\n" % (len(key_add_request), key_add_request))
        assert any(line.startswith(b"MSG answer") for line in lines)
    return Api(stack.url, key)
