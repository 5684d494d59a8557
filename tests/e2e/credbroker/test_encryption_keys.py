"""Managing the key that a tenant brings, on one host. fleet/test_brokers.py has Vault, and secrets in use."""

import base64
import hashlib
import json
import os
import socket

import pytest
from support.api import add_tenant, assert_refused, fresh_key

KEY = "/v1/encryption-key"
VAULT = {"address": "https://vault.test", "key": "berth", "token": "hvs.token"}


def given(key):
    return {"key": base64.b64encode(key).decode()}


def fingerprint(key):
    return hashlib.sha256(key).hexdigest()[:16]


def summary(description):
    return description["state"], description["version"], description["fingerprint"]


@pytest.fixture
def tenant(stack):
    return add_tenant(stack)


def test_a_key_is_set_rotated_withdrawn_and_restored(stack, tenant):
    first, second = os.urandom(32), os.urandom(32)
    assert_refused(tenant.get(KEY), 404, "not_found")
    assert_refused(tenant.post(f"{KEY}/withdraw"), 404, "not_found")
    tenant.post("/v1/secrets", {"name": "early", "value": "1"}, expect=201)

    for _ in range(2):
        assert summary(tenant.put(KEY, given(first), expect=200).json) == ("active", 1, fingerprint(first))
    assert_refused(tenant.put(KEY, given(second)), 409, "conflict")
    assert_refused(add_tenant(stack).get(KEY), 404, "not_found")

    once = fresh_key()
    for _ in range(2):
        rotated = tenant.post(f"{KEY}/rotate", given(second), headers=once, expect=200).json
        assert summary(rotated) == ("active", 2, fingerprint(second))
    assert_refused(tenant.post(f"{KEY}/rotate"), 400, "invalid_request", field="key")

    assert tenant.post(f"{KEY}/withdraw", expect=200).json["state"] == "withdrawn"
    assert_refused(tenant.put("/v1/secrets/early", {"value": "2"}), 409, "conflict", reason="key_withdrawn")
    assert_refused(tenant.post(f"{KEY}/rotate", given(first)), 409, "conflict", reason="key_withdrawn")
    assert_refused(tenant.post(f"{KEY}/restore", given(first)), 400, "invalid_request", field="key")
    assert [secret["name"] for secret in tenant.pages("/v1/secrets")] == ["early"]

    tenant.post(f"{KEY}/restore", given(second), expect=200)
    assert summary(tenant.get(KEY, expect=200).json) == ("active", 2, fingerprint(second))
    assert tenant.put("/v1/secrets/early", {"value": "2"}, expect=200).json["version"] == 2

    stored = b"".join(path.read_bytes() for name in ("broker", "nats") for path in files(stack.dir / "state" / name))
    assert fingerprint(second).encode() in stored
    assert not [form for key in (first, second) for form in (key, base64.b64encode(key)) if form in stored]


def files(directory):
    """Those of the broker's database, and of its bucket."""
    return [path for pattern in ("broker.db*", "KV_broker/msgs/*.blk") for path in directory.rglob(pattern)]


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({}, 422, "key"),
        ({"key": ""}, 400, "key"),
        ({"key": "not base64"}, 400, "key"),
        (given(bytes(31)), 400, "key"),
        (given(bytes(32)) | {"vault": VAULT}, 400, "key"),
        ({"vault": {"token": "t"}}, 422, "vault.address"),
        ({"vault": VAULT | {"url": "x"}}, 400, "vault"),
        ({"vault": VAULT | {"address": "http://vault.test"}}, 400, "vault.address"),
        ({"vault": VAULT | {"token": "t\r\nA: b"}}, 400, "vault.token"),
    ],
)
def test_a_bad_key_is_refused_by_its_field(tenant, body, status, field):
    assert_refused(tenant.put(KEY, body), status, "invalid_request", field=field)
    tenant.put(KEY, given(os.urandom(32)), expect=200)


def test_a_vault_on_the_hosts_own_network_is_never_dialled(tenant):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"https://127.0.0.1:{listener.getsockname()[1]}"
        refused = tenant.put(KEY, {"vault": VAULT | {"address": address}})
        assert_refused(refused, 400, "invalid_request", field="vault")
        assert "only the operator can open" in refused.json["message"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert_refused(tenant.get(KEY), 404, "not_found")


def test_the_cli_takes_keys_only_from_standard_input(stack, tenant):
    def encryption(*args, key=None, **options):
        text = key.hex() + "\n" if key else ""
        return stack.cli("encryption", *args, input=text, env={"BERTH_API_KEY": tenant.key}, **options)

    def described(*args, **options):
        return summary(json.loads(encryption(*args, "--json", check=True, **options).stdout))

    first, second = os.urandom(32), os.urandom(32)
    as_argument = encryption("set", first.hex())
    assert as_argument.returncode != 0
    assert "standard input" in as_argument.stderr
    assert first.hex() not in as_argument.stderr
    assert "64 hex digits" in encryption("set", key=first[:16]).stderr

    assert described("set", key=first) == ("active", 1, fingerprint(first))
    assert described("rotate", key=second) == ("active", 2, fingerprint(second))
    assert described("withdraw")[0] == "withdrawn"
    assert "not the key" in encryption("restore", key=first).stderr
    assert described("restore", key=second)[0] == "active"
    assert encryption("show", check=True).stdout.splitlines()[1].split()[:3] == [
        "active",
        "direct",
        fingerprint(second),
    ]
