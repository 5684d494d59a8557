"""A request is sent again if a scheduler or a broker is slow, and that one still gets to its copy."""

import asyncio
import secrets

from bus_support import on_bus
from harness import scaled, wait_until

FAILURE = b"\n"  # An envelope whose first field is set.


def overhear(fleet, role, subject, work):
    """Returns the result of work(), and the requests that it caused."""

    def is_known_everywhere():
        routes = (route for node in fleet.nats[1:] for route in node.monitor("/routez?subs=detail")["routes"])
        subscriptions = (entry for route in routes for entry in route.get("subscriptions_list_detail", []))
        return sum(entry["subject"] == subject and "qgroup" not in entry for entry in subscriptions) == 2

    async def listen(client, _):
        requests = await client.subscribe(subject)
        await client.flush()
        await asyncio.to_thread(wait_until, is_known_everywhere, "the subscription to spread")
        result = await asyncio.to_thread(work)
        await client.flush()
        return result, [await requests.next_msg() for _ in range(requests.pending_msgs)]

    return on_bus(fleet, f"{role}-0", listen, user=role)


def repeat(fleet, machine, user, requests, look, *, is_refused=False):
    """Newest first. Returns the distinct results of look(), which follows each."""

    async def send(client, _):
        seen = set()
        for request in reversed(requests):
            reply = await client.request(request.subject, request.data, scaled(60))
            assert reply.data.startswith(FAILURE) == is_refused, reply.data
            seen.add(await asyncio.to_thread(look))
        return seen

    return on_bus(fleet, machine, send, user=user)


def test_late_writes_of_a_host_change_nothing(fleet):
    def live_a_life():
        fleet.cli("host", "cordon", "a", check=True)
        fleet.cli("host", "uncordon", "a", check=True)
        sandbox = fleet.create(on="a")
        assert sandbox.get()["host"] == "a"
        return sandbox, fleet.api.operate("DELETE", sandbox.path)["id"]

    def look():
        host, operation = (fleet.api.get(path).json for path in ("/v1/hosts/a", f"/v1/operations/{deletion}"))
        return host["state"], operation["state"], fleet.api.get(sandbox.path).status, len(fleet.api.sandboxes())

    (sandbox, deletion), writes = overhear(fleet, "scheduler", "registry.from.a.write", live_a_life)
    assert any(sandbox.id.encode() in write.data for write in writes)
    assert repeat(fleet, "a", "host", writes, look) == {("ready", "succeeded", 404, 0)}


def test_a_late_create_does_not_bring_a_sandbox_back_on_another_host(fleet):
    sandbox, creates = overhear(fleet, "scheduler", "scheduler.create", lambda: fleet.create(on="a"))
    assert sandbox.get()["host"] == "a"
    sandbox.delete()
    fleet.cli("host", "cordon", "a", check=True)
    try:
        assert repeat(fleet, "api-0", "api", creates, lambda: fleet.api.get(sandbox.path).status) == {404}
    finally:
        fleet.cli("host", "uncordon", "a", check=True)


def test_late_changes_of_an_erased_tenant_leave_its_name_alone(fleet):
    name = f"brief-{secrets.token_hex(4)}"
    path = f"/v1/tenants/{name}"

    def create():
        fleet.api.post("/v1/tenants", {"name": name}, expect=201)

    def limit():
        fleet.api.patch(path, {"quota": {"vcpu": 1}}, expect=200)

    _, creates = overhear(fleet, "broker", "broker.account_create", create)
    _, updates = overhear(fleet, "broker", "broker.account_update", limit)
    _, keys = overhear(fleet, "broker", "broker.key_add", lambda: fleet.manage("api-key", name))
    _, refused = overhear(fleet, "broker", "broker.account_update", lambda: fleet.api.delete(path, expect=412))
    assert refused == []
    fleet.api.post(f"{path}:suspend", expect=200)
    fleet.api.delete(path, expect=200)

    def status():
        return fleet.api.get(path).status

    assert repeat(fleet, "api-0", "api", creates, status) == {404}
    assert repeat(fleet, "api-0", "api", keys, status, is_refused=True) == {404}
    create()
    assert repeat(fleet, "api-0", "api", updates, lambda: fleet.api.get(path).json["quota"]["vcpu"]) == {None}
