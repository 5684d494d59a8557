"""Brokers share what they know, and a tenant's Vault decides whether its data can be read."""

import base64
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import scaled, wait_until
from harness.fleet import start_all
from secret_support import SecretUser
from support.api import assert_refused, fresh_key
from support.crash import grant_holders

KEY = "/v1/encryption-key"
HOST = "broker-upstream.test"


@pytest.fixture(scope="module")
def upstream(internet):
    return internet.site(HOST)


def granted(fleet, tenant):
    """A sandbox whose requests to HOST carry the secret `token`: any number to /free, and three to /limited."""
    grant = {"secret": "token", "host": HOST, "header": "X-Key", "format": "{secret}", "allow_plaintext": True}
    limit = {"path_prefix": "/limited", "rate_limit": {"requests": 3, "per": "1h"}}
    grants = [grant | {"path_prefix": "/free"}, grant | limit]
    policy = {"egress": {"default_action": "deny", "allow": [{"domain": HOST}]}, "credentials": grants}
    return fleet.create(api=tenant, network_policy=policy)


def sent(sandbox, upstream, path="/free"):
    """The secret that one request carried, or else the status and the text of its refusal."""
    text, _, status = sandbox.sh(f"curl -sS -w '\\n%{{http_code}}' http://{HOST}{path}").rpartition("\n")
    return upstream.requests[-1].headers["X-Key"] if status == "200" else (int(status), text)


def test_each_broker_knows_what_the_other_acknowledged_while_it_was_dead(fleet, upstream):
    first, second = fleet.brokers
    second.kill()
    tenant = fleet.new_tenant()
    for name in ("token", "doomed"):
        tenant.post("/v1/secrets", {"name": name, "value": "one"}, expect=201)
    tenant.put(KEY, {"key": base64.b64encode(os.urandom(32)).decode()}, expect=200)
    sandbox = granted(fleet, tenant)
    assert sent(sandbox, upstream, "/limited") == "one"

    first.kill()
    second.start()
    assert sent(sandbox, upstream, "/limited") == "one"
    tenant.put("/v1/secrets/token", {"value": "two"}, expect=200)
    tenant.delete("/v1/secrets/doomed", expect=204)

    # Its database still has the old value, and the secret that is gone.
    second.kill()
    first.start()
    assert [(secret["name"], secret["version"]) for secret in tenant.pages("/v1/secrets")] == [("token", 2)]
    assert sent(sandbox, upstream, "/limited") == "two"
    assert sent(sandbox, upstream, "/limited")[0] == 429

    # Some of these leases go to a broker that dies without answering.
    second.start()
    first.pause()
    before = len(upstream.requests)
    with ThreadPoolExecutor(1) as pool:
        requests = pool.submit(sandbox.sh, f"curl -fsS --parallel --parallel-immediate 'http://{HOST}/free/[1-8]'")
        wait_until(lambda: len(upstream.requests) > before, "the other broker's first lease")
        first.kill()
        requests.result()
    assert [request.headers["X-Key"] for request in upstream.requests[before:]] == ["two"] * 8


@pytest.mark.slow
def test_grants_go_with_a_sandbox_that_had_moved_and_was_deleted_while_no_broker_ran(fleet):
    user = SecretUser(fleet, on="a")
    fleet.cli("host", "drain", "a", check=True)
    fleet.api.post("/v1/hosts/a:uncordon", expect=200)
    assert user.sandbox.get()["host"] != "a"
    assert user.uses_it()
    state_dir = fleet.scratch / "broker-0/state"
    assert user.sandbox.id in grant_holders(state_dir)

    for broker in fleet.brokers:
        broker.kill()
    user.sandbox.delete()
    start_all(fleet.brokers)
    wait_until(lambda: user.sandbox.id not in grant_holders(state_dir), "its grants to be withdrawn", timeout=120)


def test_a_broker_with_another_master_key_does_not_start(fleet, tmp_path):
    (tmp_path / "master.key").write_text(os.urandom(32).hex())
    own = {"BERTH_BROKER_MASTER_KEY_FILE": str(tmp_path / "master.key"), "BERTH_BROKER_STATE_DIR": str(tmp_path)}
    own["BERTH_METRICS_BROKER"] = "127.0.0.1:9699"
    command = [fleet.bin_dir / "berth-credbroker", "--config", fleet.brokers[0].config]
    done = subprocess.run(command, env=os.environ | own, capture_output=True, text=True, timeout=scaled(120))
    assert done.returncode != 0
    assert "give every broker the same broker.master_key_file" in done.stderr


def token_for(vault, *verbs):
    policy = "-".join(verbs)
    rules = "".join(f'path "transit/{verb}/berth" {{ capabilities = ["update"] }}\n' for verb in verbs)
    vault.request("PUT", f"sys/policies/acl/{policy}", {"policy": rules})
    return vault.request("POST", "auth/token/create", {"policies": [policy]})["auth"]["client_token"]


def test_a_key_in_vault_is_rotated_and_withdrawn_there(fleet, upstream):
    vault, tenant = fleet.vault, fleet.new_tenant()
    vault.request("POST", "transit/keys/berth", {})
    tenant.post("/v1/secrets", {"name": "token", "value": "one"}, expect=201)
    sandbox = granted(fleet, tenant)

    def encryption(*args, token=""):
        return json.loads(fleet.cli("encryption", *args, "--json", input=token, api=tenant, check=True).stdout)

    # What such a token wrapped could never be unwrapped.
    one_way = {"address": vault.url, "key": "berth", "token": token_for(vault, "encrypt")}
    assert_refused(tenant.put(KEY, {"vault": one_way}), 400, "invalid_request", field="vault")
    token = token_for(vault, "encrypt", "decrypt")
    described = encryption("set", "--vault", vault.url, "--vault-key", "berth", token=token)
    assert described["vault"] == {"address": vault.url, "mount": "transit", "key": "berth", "namespace": None}

    vault.request("POST", "transit/keys/berth/rotate", {})
    assert encryption("rotate", "--rewrap")["version"] == 2
    vault.request("POST", "transit/keys/berth/config", {"min_decryption_version": 2})
    assert sent(sandbox, upstream) == "one"

    # A rotation asks Vault at once. Each broker may go on leasing for a few seconds.
    vault.request("POST", "auth/token/revoke", {"token": token})
    assert_refused(tenant.post(f"{KEY}/rotate"), 409, "conflict", reason="key_withdrawn")
    wait_until(lambda: "key is withdrawn" in str(sent(sandbox, upstream)), "a refusal")
    assert encryption("restore", token=token_for(vault, "encrypt", "decrypt"))["state"] == "active"
    assert sent(sandbox, upstream) == "one"

    vault.request("PUT", "sys/seal")
    assert_refused(tenant.post(f"{KEY}/rotate"), 503, "service_unavailable")
    vault.wait_ready()
    assert encryption("rotate", token=os.urandom(32).hex())["type"] == "direct"
    vault.request("PUT", "sys/seal")
    assert sent(sandbox, upstream) == "one"
    vault.wait_ready()


# Last, because an election closes the hosts' egress for a while.
def test_no_secret_is_lost_with_the_leader_of_their_bucket_and_a_broker(fleet):
    tenant = fleet.new_tenant()

    def create(name):
        headers = fresh_key()
        body = {"name": name, "value": name}
        return wait_until(lambda: tenant.post("/v1/secrets", body, headers=headers, expect=201).json, name, 120)

    with ThreadPoolExecutor(4) as pool:
        creates = [pool.submit(create, f"secret-{number:02}") for number in range(60)]
        creates[10].result()
        fleet.leader_of("broker").kill()
        fleet.brokers[0].kill()
        acknowledged = [future.result() for future in creates] + [create("the-last")]
    assert wait_until(lambda: tenant.pages("/v1/secrets"), "a list") == acknowledged
