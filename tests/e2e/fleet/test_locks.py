"""The locked bus, through NATS's own client; and keys and certificates that change while all goes on."""

import base64
import http.client
import json
import os
import re
import signal
import ssl
import subprocess

import nats
import pytest
from bus_support import on_bus
from harness import scaled, wait_until
from secret_support import HOST, SecretUser
from support.api import unknown
from websockets.sync.client import connect

OWNERS_BUCKET = 1


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def fields(*values):
    """A protobuf message, whose fields are numbered from 1. Each is text, bytes, a number, or None."""

    def encode(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(encode(number, value) for number, value in enumerate(values, 1) if value is not None)


async def nothing(*_):
    pass


def test_a_host_can_neither_command_nor_overhear_another(fleet):
    async def trespass(client, errors):
        for subject in (
            "worker.b.act",
            "worker.b.guest",
            "gateway.b.attach",
            "depot.b.build",
            "scheduler.place",
            "failover.drain",
            "broker.lease",
            "broker.key_add",
            "broker.from.b.lease",
            "registry.from.b.write",
            "$KV.owners.any",
            "$JS.API.STREAM.MSG.GET.KV_broker",
        ):
            await client.publish(subject, b"")
            assert f'permissions violation for publish to "{subject.lower()}"' in str(await errors.get())
        for subject in ("worker.b.>", "_INBOX.host.b.>", "_INBOX.api.>", "broker.>", "$KV.>", ">"):
            await client.subscribe(subject)
            assert f'permissions violation for subscription to "{subject.lower()}"' in str(await errors.get())

    on_bus(fleet, "a", trespass)
    with pytest.raises(nats.errors.Error, match="Authorization"):
        on_bus(fleet, "a", nothing, user=None)


def test_a_host_cannot_lease_anothers_secret(fleet, tmp_path):
    user = SecretUser(fleet, on="b")
    assert user.uses_it()
    tenant = user.tenant.get("/v1/tenant").json["id"]
    # No route shows a grant's ID.
    fleet.manage("pool", "backup", tmp_path / "backup")
    records = map(json.loads, (tmp_path / "backup").read_text().splitlines())
    stored = b"".join(
        base64.b64decode(record["value"]) for record in records if user.sandbox.id in record.get("key", "")
    )
    grant_id = re.search(rb"[0-9a-f]{32}-0", stored)[0].decode()

    voucher = re.search(rb"\d{13}\.[0-9a-f]{64}", stored)[0]
    secret_id = user.tenant.get("/v1/secrets/token").json["id"]

    def ask(asker, service, method, request):
        subject = f"{service}.from.{asker}.{method}"
        return on_bus(fleet, asker, lambda client, _: client.request(subject, request, scaled(60))).data

    def lease(asker, owner, sandbox_id=user.sandbox.id):
        return ask(asker, "broker", "lease", fields(tenant, sandbox_id, grant_id, HOST, 80, "GET", "/", None, owner, 1))

    assert b"the value" in lease("b", "b")
    assert b"only in its own name" in lease("a", "b")
    assert b"does not own" in lease("a", "a")

    # Even one that knows every ID, and the voucher, and makes up a sandbox of its own to grant the secret to.
    def own(sandbox_id, move=None):
        return ask("a", "registry", "write", fields(OWNERS_BUCKET, sandbox_id, fields(1, "a", 1, move)))

    def grant(sandbox_id, parent_id=None):
        terms = fields(
            grant_id, "token", HOST, None, None, None, 1, "X-Key", "{secret}", *[None] * 6, secret_id, voucher
        )
        return ask("a", "broker", "grants_set", fields(tenant, sandbox_id, 1, terms, parent_id, None, 1))

    made_up = unknown("sbx")
    assert b"not the business" in own(user.sandbox.id)
    assert b"not the business" in own(made_up, move=fields(1, "b"))
    assert b"not the business" not in own(made_up)
    assert b"does not own" in grant(user.sandbox.id)
    assert b"does not own" in grant(made_up, parent_id=user.sandbox.id)
    grant(made_up)
    assert b"nothing shows that the tenant made this grant" in lease("a", "a", made_up)
    ask("a", "registry", "write", fields(OWNERS_BUCKET, made_up, None, 1))

    (child,) = user.sandbox.fork()
    user.sandbox = child
    assert user.uses_it()


@pytest.mark.slow
def test_a_revoked_host_is_shut_out_for_good_and_can_join_again(fleet):
    host = fleet.hosts["c"]
    fleet.manage("pool", "revoke", "c")
    wait_until(lambda: not host.worker.is_running and not host.gateway.is_running, "its services to give up")
    assert "no longer accepts" in host.worker.log
    fleet.nats[0].restart()
    with pytest.raises(nats.errors.Error, match="Authorization"):
        on_bus(fleet, "c", nothing)

    fleet.join("c")
    fleet.restore()
    assert fleet.create(host_labels={"host": "c"}).sh("echo back") == "back\n"


def rejoin(fleet, daemon):
    """As `berth host join` does where there is systemd."""
    if daemon in fleet.nats:
        reloads = daemon.log.count("Reloaded server configuration")
        fleet.join_bus(fleet.nats.index(daemon))
        os.kill(daemon.pid, signal.SIGHUP)
        wait_until(lambda: daemon.log.count("Reloaded server configuration") > reloads, "the node to reload")
        return
    # A host's gateway comes after its worker, and shares that invitation.
    if daemon.kind == "worker":
        fleet.join(daemon.name[-1])
    elif daemon.kind != "gateway":
        fleet.join(daemon.name, "--role", daemon.kind)
    daemon.kill(signal.SIGTERM)
    daemon.start()


@pytest.mark.slow
def test_the_buss_root_is_replaced_while_a_sandbox_works(fleet):
    user = SecretUser(fleet, on="a")
    user.sandbox.sh("echo kept > /dev/shm/note")
    old_root = (fleet.etc("a") / "ca.pem").read_text()
    everyone = [*fleet.nats, *fleet.services]
    for step, daemons in (("add", everyone), ("use", fleet.nats), ("drop", everyone)):
        fleet.manage("pool", "root", step)
        for daemon in daemons:
            rejoin(fleet, daemon)
            assert user.uses_it(), f"after {daemon.name} in the step {step}"
    assert old_root not in (fleet.etc("a") / "ca.pem").read_text()
    fleet.manage("pool", "revoke", "--older", "a")
    assert user.sandbox.sh("cat /dev/shm/note") == "kept\n"
    assert user.sandbox.get()["host"] == "a"


def test_the_master_key_is_replaced_while_a_secret_is_in_use(fleet):
    user = SecretUser(fleet)
    key_file, new_key = fleet.pool_dir / "master.key", os.urandom(32).hex()

    def hand_out(text):
        key_file.write_text(text)
        for broker in fleet.brokers:
            rejoin(fleet, broker)
            assert user.uses_it()

    hand_out(f"{key_file.read_text()}{new_key}\r\n")
    assert "Sealed 0 " not in fleet.manage("pool", "rotate-master").stdout
    assert user.uses_it()
    key_file.write_text(f"{key_file.read_text()}{os.urandom(32).hex()}")
    assert "keep every line" in fleet.manage("pool", "rotate-master", check=False).stderr
    hand_out(new_key)


def test_the_api_speaks_tls_and_takes_a_new_certificate_with_no_restart(fleet):
    pem = fleet.scratch / "api.pem"

    def renew():
        draft = pem.with_suffix(".new")
        draft.write_bytes(fleet.internet.certificate("localhost").read_bytes())
        draft.chmod(0o644)
        draft.rename(pem)

    def dial():
        connection = http.client.HTTPSConnection("localhost:7071", context=trust, timeout=scaled(60))
        connection.connect()
        return connection

    renew()
    trust = ssl.create_default_context(cafile=fleet.internet.ca)
    fleet.api_servers[1].restart({"BERTH_API_TLS_CERTIFICATE": str(pem), "BERTH_API_TLS_KEY": str(pem)})
    access = {"BERTH_URL": "https://localhost:7071", "SSL_CERT_FILE": str(fleet.internet.ca)}
    sandbox, text = fleet.create(), "x" * 3_000_000
    assert fleet.cli("exec", "-i", sandbox.id, "--", "cat", env=access, input=text, check=True).stdout == text
    assert "certificate" in fleet.cli("ls", env=access | {"SSL_CERT_FILE": None}).stderr
    assert subprocess.run(["curl", "-sf", "http://localhost:7071/health"]).returncode != 0

    attach = fleet.api.post(f"{sandbox.path}/terminal-sessions", {}, expect=201).json["attach"]
    bearer = {"Authorization": f"Bearer {attach['token']}"}
    with connect(f"wss://localhost:7071{attach['url']}", ssl=trust, additional_headers=bearer) as terminal:
        before = dial()
        serial = before.sock.getpeercert()["serialNumber"]
        renew()
        wait_until(lambda: dial().sock.getpeercert()["serialNumber"] != serial, "the new certificate")
        before.request("GET", "/health")
        assert before.getresponse().status == 200
        assert terminal.ping().wait(scaled(60))

    pem.write_text("half a file")
    wait_until(lambda: dial() and str(pem) in fleet.api_servers[1].log.splitlines()[-1], "a complaint")
