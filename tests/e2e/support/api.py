"""What the tests of the HTTP API share."""

import contextlib
import secrets
import socket
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from harness import Api, scaled
from harness.daemons import Keeper, Service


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


@contextlib.contextmanager
def second_api(stack, directory, **own):
    """Another berth-api on the stack's bus. `own` has its settings, without the prefix BERTH_API_."""
    settings = {name: value for name, value in service_settings(stack).items() if name.startswith("BERTH_BUS_")}
    with contextlib.closing(Keeper()) as keeper:
        second = Service(keeper, directory / "api", stack.bin_dir / "berth-api", {})
        second.start(settings | {f"BERTH_API_{name}": value for name, value in own.items()})
        yield second
        assert second.is_running, second.log
        second.kill()


def add_key(api, role="member", **fields):
    """A client with another key of the same tenant, or with an operator's key, of `tenant`."""
    whose = {"tenant": fields.pop("tenant")} if "tenant" in fields else None
    made = api.post("/v1/keys", {"role": role, **fields}, params=whose, expect=201).json
    client = Api(api.url, made["key"])
    client.key_id, client.tenant_id = made["id"], made["tenant_id"]
    return client


def add_tenant(stack, **terms):
    """A client with the key of a new tenant's admin. The terms are quota and allow_private."""
    tenant = stack.api.post("/v1/tenants", {"name": secrets.token_hex(4), **terms}, expect=201).json
    return add_key(stack.api, "admin", tenant=tenant["id"])
