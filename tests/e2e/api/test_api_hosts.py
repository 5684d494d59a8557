"""The operator's routes on a single host. tests/e2e/fleet has them in a pool."""

import json

from support.api import add_tenant, assert_refused


def test_only_the_operator_sees_and_manages_hosts(stack, api):
    (host,) = api.pages("/v1/hosts")
    path = f"/v1/hosts/{host['name']}"
    assert api.get(path, expect=200).json["state"] == "ready"
    assert stack.cli("host", "ls", "-q", check=True).stdout.split() == [host["name"]]

    tenant = add_tenant(stack)
    calls = [("GET", "/v1/hosts"), ("GET", path), ("DELETE", path)]
    calls += [("POST", f"{path}:{action}") for action in ("cordon", "uncordon", "drain", "rebuild")]
    for method, target in calls:
        assert_refused(tenant.request(method, target), 403, "forbidden")
        assert_refused(api.request(method, target, key=None), 401, "unauthorized")
    assert_refused(api.get("/v1/hosts/elsewhere"), 404, "not_found")
    assert_refused(api.post("/v1/hosts/elsewhere:rebuild"), 404, "not_found")
    assert_refused(api.post("/v1/hosts/a.b:cordon"), 400, "invalid_request")
    assert_refused(api.delete(path), 409, "conflict")


def test_a_cordon_stops_creates_and_nothing_leaves_a_single_host(stack, api, sandbox):
    (host,) = api.pages("/v1/hosts")
    path = f"/v1/hosts/{host['name']}"
    forecast = stack.cli("host", "drain", "--dry-run", "--json", host["name"])
    rows = {row["sandbox_id"]: row for row in json.loads(forecast.stdout)}
    assert (forecast.returncode, rows[sandbox.id]["status"]) == (1, "blocked")
    assert "host.lease" in rows[sandbox.id]["reason"]
    assert api.get(path).json["state"] == "ready"

    try:
        assert api.post(f"{path}:cordon", expect=200).json["state"] == "cordoned"
        assert {row["status"] for row in api.post(f"{path}:drain", expect=200).json["sandboxes"]} == {"blocked"}
        assert_refused(api.post("/v1/sandboxes", {}), 503, "service_unavailable")
        assert sandbox.sh("echo here") == "here\n"
    finally:
        assert api.post(f"{path}:uncordon", expect=200).json["state"] == "ready"
    api.create().delete()
