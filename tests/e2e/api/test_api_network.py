"""The routes for network policies, profiles, secrets and the audit log. No packet is sent here."""

import json
import secrets
from pathlib import Path

import pytest
from support.api import add_tenant, assert_refused, fresh_key, service_settings, start, unknown

CLOSED = {"egress": {"default_action": "deny"}}
DEFAULTS = {"version": "v1", "tls_interception": "on"}


def allowing(*entries, **fields):
    return {"egress": {"default_action": "deny", "allow": list(entries)}, **fields}


def granting(**terms):
    return CLOSED | {"credentials": [{"secret": "s", "host": "a.test"} | terms]}


def space_rule(reference="s", **fields):
    rule = {
        "rule_id": "git",
        "destination": {"exact_host": "a.test", "port": 443, "path_prefix": "/acme"},
        "credential_header_bindings": [{"header_name": "Authorization", "credential_reference_id": reference}],
        "supported_http_methods": ["GET", "POST"],
    }
    return CLOSED | {"network_credential_rules": [rule | fields]}


@pytest.fixture
def secret(api):
    made = api.post("/v1/secrets", {"name": unknown("s"), "value": "value"}, expect=201).json
    yield made
    api.delete(f"/v1/secrets/{made['id']}")


@pytest.fixture
def policy_path(shared_sandbox):
    return f"{shared_sandbox.path}/network-policy"


BAD_POLICIES = [
    (422, "egress", {}),
    (422, "egress.default_action", {"egress": {}}),
    (400, "egress.default_action", {"egress": {"default_action": "Allow"}}),
    (400, "egress", {"egress": {"default_action": "allow", "denny": []}}),
    (400, "version", CLOSED | {"version": "v2"}),
    (400, "egress.allow", allowing(*[{"domain": "a.test"}] * 257)),
    (422, "egress.allow[0]", allowing("a.test")),
    (400, "egress.allow[1]", allowing({"domain": "a.test"}, {})),
    (400, "egress.allow[0]", allowing({"domain": "a.test", "ip": "198.51.100.1"})),
    (400, "egress.allow[0]", allowing({"domain": "a.test", "port": 22})),
    *[
        (400, "egress.allow[0].domain", allowing({"domain": domain}))
        for domain in ("test", "*.a.test", "https://a.test", "a.test:443", "198.51.100.1", "a..test", "é.test")
    ],
    (400, "egress.allow[0].wildcard_domain", allowing({"wildcard_domain": "a.test"})),
    (400, "egress.allow[0].wildcard_domain", allowing({"wildcard_domain": "*.test"})),
    (400, "egress.allow[0].cidr", allowing({"cidr": "198.51.100.0/33"})),
    (400, "egress.allow[0].ip", allowing({"ip": "198.51.100.0/24"})),
    *[(400, "egress.allow[0].ports", allowing({"domain": "a.test", "ports": p})) for p in ([], [0], [65536], [1] * 33)],
    *[(400, "egress.allow[0].methods", allowing({"domain": "a.test", "methods": m})) for m in ([], ["get"])],
    *[
        (400, "egress.allow[0].path_prefix", allowing({"domain": "a.test", "path_prefix": prefix}))
        for prefix in ("", "a", "/a/../b", "/%61", "/a//b", "/a?b", "/" + "a" * 1024)
    ],
    (400, "network_policy", allowing(*[{"domain": "a.test", "path_prefix": "/" + "a" * 1000}] * 200)),
    (400, "tls_interception_exemptions[0]", CLOSED | {"tls_interception_exemptions": [{"path_prefix": "/"}]}),
    (400, "tls_interception", granting() | {"tls_interception": "off"}),
    (400, "credentials", granting(secret="no-such-secret")),
    (400, "credentials", CLOSED | {"credentials": granting()["credentials"] * 33}),
    (400, "credentials[0]", granting(value="x")),
    (422, "credentials[0].host", granting(host=None)),
    *[(400, "credentials[0].header", granting(header=h)) for h in ("Host", "proxy-authorization", "TE", "a: b", "")],
    *[(400, "credentials[0].format", granting(format=f)) for f in ("x", "{secret}{secret}", "{secret}\r\nA: b")],
    (400, "credentials[0].env", granting(env="A=B")),
    (400, "credentials[0].form_field", granting(form_field="password")),
    (422, "credentials[0].rate_limit.per", granting(rate_limit={"requests": 1})),
    (400, "credentials[0].ttl", granting(ttl="forever")),
    (400, "network_credential_rules[0].supported_http_methods", space_rule(supported_http_methods=[])),
    (400, "network_credential_rules[0].credential_header_bindings", space_rule(credential_header_bindings=[])),
    (400, "network_credential_rules[0].destination.exact_host", space_rule(destination={"exact_host": "*.a.test"})),
    *[(400, "profile", {"profile": name}) for name in ("no-such-profile", "../berth", ["x"] * 9)],
    (422, "profile", {"profile": 1}),
]


def test_a_bad_policy_is_refused_by_entry_and_changes_nothing(api, shared_sandbox, policy_path):
    kept = api.put(policy_path, allowing({"domain": "kept.test"}), expect=200).json
    before = len(api.sandboxes())
    for status, field, policy in BAD_POLICIES:
        for reply in (
            api.put(policy_path, policy),
            api.post("/v1/sandboxes", {"network_policy": policy}),
            api.patch(shared_sandbox.path, {"network_policy": {"mode": "set", "policy": policy}}),
        ):
            assert_refused(reply, status, "invalid_request", field=field)
    assert (api.get(policy_path, expect=200).json, len(api.sandboxes())) == (kept, before)


def test_a_policy_is_given_at_create_and_replaced_without_a_wake(api, make_sandbox):
    first = allowing({"domain": "a.test", "ports": [22]}, {"cidr": "198.51.100.0/24"})
    sandbox = make_sandbox(network_policy=first | {"ignored": 1})
    path = f"{sandbox.path}/network-policy"
    created = api.get(path, expect=200)
    assert created.json == first | DEFAULTS

    sandbox.act("pause")
    largest = allowing(*[{"domain": f"h{i}.test"} for i in range(256)], tls_interception="off")
    put = api.put(path, largest, expect=200)
    assert put.json == api.get(path).json == DEFAULTS | largest
    assert put.headers["ETag"] == api.get(path).headers["ETag"] != created.headers["ETag"]

    api.operate("PATCH", sandbox.path, {"network_policy": {"mode": "set", "policy": created.json}})
    assert api.get(path).headers["ETag"] == created.headers["ETag"]
    assert_refused(
        api.patch(sandbox.path, {"network_policy": first}), 422, "invalid_request", field="network_policy.mode"
    )
    api.operate("PATCH", sandbox.path, {"network_policy": {"mode": "inherit_template_default"}})
    assert_refused(api.get(path), 404, "not_found")
    assert sandbox.state == "paused"


def test_profiles_are_read_on_use_and_merged(stack, api, policy_path):
    directory = Path(service_settings(stack)["BERTH_API_PROFILES_DIR"])
    one, two = directory / "test-one.json", directory / "test-two.json"
    try:
        one.write_text("\ufeff" + json.dumps(allowing({"domain": "one.test"}), indent=1), newline="\r\n")
        two.write_text(json.dumps({"egress": {"default_action": "allow", "deny": [{"domain": "two.test"}]}}))
        one.chmod(0o644)
        two.chmod(0o644)
        assert (
            api.put(policy_path, {"profile": "test-one"}, expect=200).json
            == allowing({"domain": "one.test"}) | DEFAULTS
        )
        merged = api.put(policy_path, allowing({"domain": "own.test"}, profile=["test-two", "test-one"]), expect=200)
        assert merged.json["egress"] == {
            "default_action": "deny",
            "allow": [{"domain": "own.test"}, {"domain": "one.test"}],
            "deny": [{"domain": "two.test"}],
        }
        assert "test-one, test-two" in api.put(policy_path, {"profile": "other"}, expect=400).json["message"]

        one.write_text(json.dumps(allowing({"domain": "one"})))
        faulty = api.put(policy_path, {"profile": "test-one"})
        assert_refused(faulty, 412, "failed_precondition")
        assert "test-one" in faulty.json["message"]
        assert "egress.allow[0].domain" in faulty.json["message"]
    finally:
        one.unlink(missing_ok=True)
        two.unlink(missing_ok=True)


def test_secrets_go_in_and_never_come_out(stack):
    api, value, key = add_tenant(stack), secrets.token_hex(8), fresh_key()
    oauth2 = {"token_url": "https://issuer.test/token", "client_id": "id", "client_secret": value}
    names = ["a" * 128, "b"]
    replies = [api.post("/v1/secrets", {"name": names[0], "value": value}, headers=key, expect=201) for _ in range(2)]
    first = replies[0].json
    assert replies[1].json == first
    assert (first["name"], first["type"], first["version"]) == (names[0], "value", 1)

    replies += [
        api.post("/v1/secrets", {"name": "b", "oauth2": oauth2}, expect=201),
        api.post("/v1/secrets", {"name": "b", "value": value}, expect=409),
        api.post("/v1/secrets", {"name": "c", "value": value}, headers=key, expect=409),
        api.post(
            "/v1/secrets",
            data=f'{{"value" "{value}"}}'.encode(),
            headers={"Content-Type": "application/json"},
            expect=400,
        ),
        *[api.put(f"/v1/secrets/{first['id']}", {"value": value * 2}, headers=key, expect=200) for _ in range(2)],
        api.get("/v1/secrets", expect=200),
        api.get(f"/v1/secrets/{names[0]}", expect=200),
    ]
    assert (replies[-1].json["id"], replies[-1].json["version"]) == (first["id"], 2)
    assert [(item["name"], item["type"]) for item in api.pages("/v1/secrets", limit=1)] == [
        (names[0], "value"),
        ("b", "oauth2"),
    ]
    assert not any(value in text for text in [stack.log("berth-api"), *(reply.text for reply in replies)])

    assert_refused(stack.api.get(f"/v1/secrets/{first['id']}"), 404, "not_found")
    assert_refused(stack.api.delete(f"/v1/secrets/{first['id']}"), 404, "not_found")
    for name in names:
        api.delete(f"/v1/secrets/{name}", expect=204)
    assert_refused(api.put("/v1/secrets/b", {"value": "x"}), 404, "not_found")
    assert api.pages("/v1/secrets") == []


def test_a_bad_secret_is_refused_by_field(api):
    client = {"token_url": "https://issuer.test/", "client_id": "id", "client_secret": "s"}
    for status, field, body in [
        (422, "name", {"name": None, "value": "v"}),
        (400, "name", {"name": "a/b", "value": "v"}),
        (400, "name", {"name": "n" * 129, "value": "v"}),
        (422, "value", {}),
        (400, "value", {"value": ""}),
        (400, "value", {"value": "v" * 8193}),
        (400, "value", {"value": "v", "oauth2": client}),
        (400, "oauth2", {"oauth2": client | {"scopes": "x"}}),
        (400, "oauth2.token_url", {"oauth2": client | {"token_url": "http://issuer.test/"}}),
    ]:
        assert_refused(api.post("/v1/secrets", {"name": "bad"} | body), status, "invalid_request", field=field)
    assert_refused(api.get("/v1/secrets/bad"), 404, "not_found")


def test_grants_are_made_by_name_or_id_and_revoked(stack, api, shared_sandbox, policy_path, secret):
    twice = granting(secret=secret["name"], env="KEY")["credentials"] * 2
    api.put(policy_path, space_rule(secret["id"]) | {"credentials": twice}, expect=200)
    assert shared_sandbox.sh("echo $KEY").strip() not in ("", "value")
    foreign = add_tenant(stack).post("/v1/secrets", {"name": "theirs", "value": "v"}, expect=201).json
    assert_refused(api.put(policy_path, granting(secret=foreign["id"])), 400, "invalid_request", field="credentials")

    path, key = f"{shared_sandbox.path}/credentials/{secret['name']}", fresh_key()
    assert_refused(api.delete(f"{path}x"), 404, "not_found")
    for _ in range(2):
        api.delete(path, headers=key, expect=204)
    assert_refused(api.delete(path), 404, "not_found")
    left = api.get(policy_path, expect=200).text
    assert secret["name"] not in left
    assert secret["id"] not in left


def test_a_replayed_create_outlasts_its_secret(api, secret):
    body, key = {"template": "absent", "network_policy": granting(secret=secret["name"], ttl="1h")}, fresh_key()
    first = api.post("/v1/sandboxes?wait=true", body, headers=key, expect=202).json
    api.delete(f"/v1/secrets/{secret['name']}", expect=204)
    assert api.post("/v1/sandboxes?wait=true", body, headers=key, expect=202).json == first


def test_the_audit_log_is_paged_filtered_followed_and_outlives_its_sandbox(stack, api, sandbox):
    path = f"{sandbox.path}/audit"
    with api.events(path) as following:
        assert next(following).data["kind"] == "lifecycle"
        sandbox.exec(["echo", "one"], user="root", cwd="/tmp")
        api.events(f"{start(sandbox, 'echo two')}/events").output()
        api.events(f"{sandbox.path}/commands", {"command": ["echo", "three"]}).output()
        sandbox.delete()
        followed = list(following)

    records = api.pages(path, limit=2)
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert [(event.id, event.data) for event in followed] == [(record["seq"], record) for record in records[1:]]
    assert list(api.events(path, last_event_id=followed[-2].id)) == followed[-1:]
    assert api.get(path).json["seal"]["last_hash"] == records[-1]["hash"]

    commands = api.pages(path, kind="exec", limit=1)
    assert [record["command"] for record in commands] == [["echo", "one"], ["sh", "-c", "echo two"], ["echo", "three"]]
    assert (commands[0]["user"], commands[0]["cwd"]) == ("root", "/tmp")
    assert api.pages(path, verdict="deny") == []
    for name in ("kind", "verdict"):
        assert_refused(api.get(path, params={name: "other"}), 400, "invalid_request", field=name)
    assert_refused(add_tenant(stack).get(path), 404, "not_found")
    assert_refused(api.get(f"/v1/sandboxes/{unknown('sbx')}/audit"), 404, "not_found")
