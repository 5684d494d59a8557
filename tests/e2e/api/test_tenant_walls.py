"""Every route of both dialects, asked by a stranger and by each role that is too low for it."""

import json
import re
from types import SimpleNamespace

import pytest
from harness import ROOT, Reply
from support.api import add_key, add_tenant, start
from support.sealing import bring_key

pytestmark = pytest.mark.long

ROLES = ("viewer", "member", "admin", "operator")
E2B_TABLES = ROOT / "services/api/e2b/routes.c"

# The least role, by the first pattern that matches. Whatever is not here needs a member.
LEAST_ROLES = {
    r"GET /(health|openapi\.json|openapi-m1\.json)|.* /v1/sessions/.*|.*/proxy.*|PUT /templates/\*/files/\*": None,
    r"POST /v1/sign-ins:redeem": None,
    r"POST /v1/sign-ins": "viewer",
    r".* /v1/(hosts|tenants|connections).*": "operator",
    r".* /v1/keys.*|(POST|PUT|DELETE) (/v1)?/(secrets|encryption-key).*": "admin",
    r"GET /v1/(sandboxes|snapshots|operations|templates)(/{\w+})?|GET /v1/operations/.*": "viewer",
    r"GET /v1/sandboxes/{\w+}/(stats|metrics-stream|lifecycle-events)": "viewer",
    r"GET /v1/sandboxes/{\w+}/(snapshots(/.*)?|network-policy|audit|ports)": "viewer",
    r"GET (/v1)?/(secrets.*|encryption-key|tenant|usage|audit-logs|openapi-full\.json)": "viewer",
    r"GET /(v2/sandboxes|sandboxes/\*/(metrics|logs)|snapshots|(v2/)?templates|v2/templates/\*)": "viewer",
    r"GET /templates/(aliases/\*|\*/tags)": "viewer",
}

# With these, a request is sound, and only its target is wrong. By the end of the route.
FILE = {"path": "/tmp/a"}
BODIES = {
    "{sandbox_id}": {"name": "taken"},
    ":set_timeout": {"timeout": "1h"},
    ":rollback": {"snapshot_name": "kept"},
    ":fork": {"count": 1},
    ":signal": {"signal": 15},
    "/exec": {"command": ["true"]},
    "/commands": {"command": ["true"]},
    "/process-sessions": {"command": ["true"]},
    "/file-watch-sessions": FILE,
    "/port-sessions": {"port": 80, "protocol": "http"},
    "/network-policy": {"egress": {"default_action": "allow"}},
    "/tags/{tag}": {"from": "default"},
    "/secrets/{secret}": {"value": "taken"},
    ":read": FILE | {"length": 1},
    ":write": FILE | {"data_base64": ""},
    ":write_batch": {"entries": [FILE | {"data_base64": ""}]},
    ":rename": {"old_path": "/tmp/a", "new_path": "/tmp/b"},
    **dict.fromkeys((":stat", ":list", ":mkdir", ":remove"), FILE),
    "/*/connect": {"timeout": 60},
    "/*/timeout": {"timeout": 60},
    "/*/paused-retention": {"pausedRetentionSeconds": 60},
    "/v2/templates/*": {"public": False},
    "/builds/*": {"fromTemplate": "base"},
    "/secrets/*": {"value": "taken"},
}
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}
QUERIES = {"/content": "?path=/etc/hostname&snapshot=kept", "/diff": "?from=kept"}

# A template's name is each tenant's own, and these make one, or ask about an upload to one that may not exist yet.
IN_OWN_NAMESPACE = re.compile(r"POST /v1/templates/{name}/builds|.*/uploads/{key}")


def least_role(route):
    return next((role for pattern, role in LEAST_ROLES.items() if re.fullmatch(pattern, route)), "member")


def e2b_routes(table):
    text = E2B_TABLES.read_text().partition(f"{table}[]")[2].partition("};")[0]
    return [f"{method} {path}" for method, path in re.findall(r'{ "([A-Z]+)", "([^"]+)"', text)]


def send(api, method, target, body=None, headers=None):
    connection = api.connect()
    data = None if body is None else json.dumps(body)
    connection.request(method, target, data, {"Content-Type": "application/json"} | headers)
    with Reply(connection) as reply:
        reply.body = b"" if reply.media_type == "text/event-stream" else reply.stream.read()
    return reply


@pytest.fixture(scope="module")
def victim(stack):
    admin = add_tenant(stack)
    with admin.create() as sandbox:
        snapshot = sandbox.snapshot(label="kept", snapshot_type="disk")
        secret = admin.post("/v1/secrets", {"name": "hers", "value": "her own"}, expect=201).json
        opened = send(admin, "POST", "/v3/templates", {"name": "her-template"}, {"X-API-Key": admin.key}).json
        admin.post(f"{sandbox.path}/ports/8000/open", {}, expect=200)
        session = admin.post(f"{sandbox.path}/terminal-sessions", {}, expect=201).json
        names = {
            "sandbox_id": sandbox.id,
            "snapshot_id": snapshot["id"],
            "operation_id": sandbox.act("wake")["id"],
            "process_id": start(sandbox, "sleep 1000").rpartition("/")[2],
            "session_id": session["id"],
            "key_id": admin.key_id,
            "secret": secret["id"],
            "name": "her-template",
            "build_id": opened["buildID"],
            "tenant": admin.tenant_id,
        }
        e2b_id = sandbox.id.removeprefix("sbx_").replace("-", "")
        yield SimpleNamespace(admin=admin, sandbox=sandbox, names=names, e2b_id=e2b_id, template=opened["templateID"])

        assert sandbox.state == "running"
        assert "sleep" in sandbox.sh("cat /proc/*/comm")
        assert admin.get(f"/v1/secrets/{secret['id']}", expect=200).json == secret
        admin.delete("/v1/templates/her-template", expect=204)
        admin.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)


def aimed(victim, route):
    """The arguments of send() for the route, at the victim's things."""
    method, path = route.split()
    others = {"host": "local", "tag": "default", "key": "0" * 64, "port": "8000", "path": "x"}
    target = path.format(**victim.names, **others)
    first = {"sandboxes": victim.e2b_id, "secrets": victim.names["secret"], "aliases": victim.names["name"]}
    first |= {"templates": victim.template, "builds": victim.names["build_id"], "files": others["key"]}
    target = re.sub(r"(\w+)/\*", lambda match: f"{match[1]}/{first[match[1]]}", target)
    query = next((query for end, query in QUERIES.items() if path.endswith(end)), "")
    body = next((body for end, body in BODIES.items() if path.endswith(end)), {})
    return method, target + query, body if method in ("POST", "PUT", "PATCH") else None


def keyed(route, client):
    return (
        {"Authorization": f"Bearer {client.key}"}
        if route.split()[1].startswith(("/v1/", "/open"))
        else {"X-API-Key": client.key}
    )


@pytest.fixture(scope="module")
def routes(api):
    native = [f"{route.method} {route.template}" for route in api.contract.routes]
    control = e2b_routes("e2b_control_routes")
    assert len(native) > 100 and len(control) > 30
    return native + control


def test_no_role_reaches_above_itself(victim, routes):
    clients = {role: add_key(victim.admin, role) for role in ROLES[:-1]}
    nobody = SimpleNamespace(key="e2b_" + "0" * 40)
    wrong = []
    for route in filter(least_role, routes):
        askers = [(nobody, 401), *((clients[role], 403) for role in ROLES[: ROLES.index(least_role(route))])]
        for client, status in askers:
            reply = send(victim.admin, *aimed(victim, route), keyed(route, client))
            if reply.status != status:
                wrong.append((route, status, reply))
    assert not wrong, "\n".join(map(str, wrong))


def test_a_stranger_sees_and_touches_nothing(stack, victim, routes):
    admin = add_tenant(stack)
    bring_key(admin)
    clients = {role: add_key(admin, role) for role in ROLES[:-1]}
    hers = [*victim.names.values(), victim.e2b_id, victim.template]
    wrong = []
    for route in routes:
        role, is_aimed = least_role(route), "{" in route or "*" in route
        if role == "operator" or not (is_aimed or route.startswith("GET")) or IN_OWN_NAMESPACE.fullmatch(route):
            continue
        upgrade = WEBSOCKET if route.endswith("/attach") else {}
        reply = send(admin, *aimed(victim, route), keyed(route, clients[role or "admin"]) | upgrade)
        if not is_aimed:
            is_right = reply.status == 200 and not any(name in reply.text for name in hers)
        else:
            is_right = reply.status in ((404,) if role else (401, 403, 404))
        if not is_right:
            wrong.append((route, reply))
    assert not wrong, "\n".join(map(str, wrong))

    for path in ("/v1/keys", "/v1/usage", "/v1/audit-logs", f"{victim.sandbox.path}/audit"):
        admin.get(path, params={"tenant": victim.admin.tenant_id}, expect=403)
    for field in ({"snapshot_id": victim.names["snapshot_id"]}, {"template": victim.names["name"]}):
        reply = admin.post("/v1/sandboxes?wait=true", field)
        assert reply.status == 404 or reply.json["operation"]["state"] == "failed"
        assert "not_found" in reply.text
    for template in (victim.names["snapshot_id"], victim.names["name"], victim.template):
        assert send(admin, "POST", "/sandboxes", {"templateID": template}, {"X-API-Key": admin.key}).status == 404
    tags = {"target": victim.names["name"], "name": victim.names["name"], "tags": ["default"]}
    for method in ("POST", "DELETE"):
        assert send(admin, method, "/templates/tags", tags, {"X-API-Key": admin.key}).status == 404


def test_no_key_opens_a_sandboxs_own_routes(stack, victim):
    stranger = add_tenant(stack)
    asked = [route.split() for route in e2b_routes("e2b_envd_routes") if route != "GET /health"]
    assert len(asked) > 15
    for client in (stranger, add_key(victim.admin, "viewer")):
        headers = {"E2b-Sandbox-Id": victim.e2b_id, "X-Access-Token": client.key, "X-API-Key": client.key}
        for method, path in asked:
            assert send(client, method, f"{path}?path=/etc/hostname", None, headers).status == 401, path
