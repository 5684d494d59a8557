"""Keys, quotas, usage, and the end of a tenant."""

import asyncio
import csv
import io
import json
import math
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Api, scaled, wait_until
from harness.bus import bus_client
from support.api import add_key, add_tenant, assert_refused

HOST = "tenants-upstream.test"
OPEN = {"egress": {"default_action": "deny", "allow": [{"domain": HOST}]}}


@pytest.fixture(scope="module")
def upstream(internet):
    return internet.site(HOST)


def held(tenant):
    return tenant.get("/v1/tenant", expect=200).json["held"]


def yesterday():
    """The default, the start of the month, could come in the middle of a test."""
    return time.strftime("%F", time.gmtime(time.time() - 86400))


def usage(client, **params):
    (row,) = client.get("/v1/usage", params={"from": yesterday()} | params, expect=200).json["data"]
    return row


def test_a_key_ends_when_it_expires_or_is_revoked(stack):
    admin = add_tenant(stack)
    brief, lasting = add_key(admin, expires_in="2s"), add_key(admin, "viewer", name="<b>\"'")
    lasting.get("/v1/sandboxes", expect=200)
    listed = {key["id"]: key for key in admin.pages("/v1/keys")}
    assert listed[lasting.key_id]["name"] == "<b>\"'"
    assert lasting.key not in json.dumps(listed)

    admin.delete(f"/v1/keys/{lasting.key_id}", expect=204)
    lasting.get("/v1/sandboxes", expect=401)
    wait_until(lambda: "expired" in brief.get("/v1/sandboxes", expect=401).text, "the key to expire")
    admin.post("/v1/keys", {"role": "operator"}, expect=403)


@pytest.mark.parametrize(
    "terms",
    [
        {"name": "a.>"},
        {"name": "ok", "quota": {"sandboxes": 0}},
        {"name": "ok", "quota": {"gpus": 1}},
        {"name": "ok", "allow_private": ["10.0.0.0/33"]},
    ],
)
def test_bad_terms_name_their_field_and_make_no_tenant(api, terms):
    assert api.post("/v1/tenants", terms, expect=400).details["field"].startswith(list(terms)[-1])
    api.get("/v1/tenants/ok", expect=404)


def test_the_request_rate_is_each_tenants_own(stack):
    hasty = add_tenant(stack, quota={"requests_per_minute": 5})
    # At most two of its minutes can pass.
    replies = [hasty.get("/v1/sandboxes") for _ in range(12)]
    assert [reply.status for reply in replies[:5]] == [200] * 5
    refusal = next(reply for reply in replies if reply.status != 200)
    assert refusal.status == 429
    assert 0 < int(refusal.headers["Retry-After"]) <= 60
    stack.api.get("/v1/sandboxes", expect=200)
    stack.api.patch(f"/v1/tenants/{hasty.tenant_id}", {"quota": {"requests_per_minute": None}}, expect=200)
    wait_until(lambda: hasty.get("/v1/sandboxes", expect=200), "the limit to go", timeout=10)


@pytest.mark.long
def test_fifty_creates_at_once_against_a_quota_of_ten_make_ten(make_stack):
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_MEMORY_MIB": "16384"})
    tenant = add_tenant(stack, quota={"sandboxes": 10})
    with ThreadPoolExecutor(50) as threads:
        replies = list(threads.map(lambda _: tenant.post("/v1/sandboxes?wait=true", {}), range(50)))
    assert Counter(reply.status for reply in replies) == {202: 10, 429: 40}
    assert "quota of sandboxes is 10" in next(reply.text for reply in replies if reply.status == 429)
    first, second, *others = tenant.sandboxes()
    assert len(others) == 8 == held(tenant)["sandboxes"] - 2
    tenant.post(f"{second.path}:fork", {"count": 1}, expect=429)

    first.delete()
    tenant.post(f"{second.path}:fork", {"count": 2}, expect=429)
    tenant.create()
    for sandbox in tenant.sandboxes():
        sandbox.delete()
    wait_until(lambda: not any(held(tenant).values()), "the quota to be free")


@pytest.mark.long
@pytest.mark.parametrize("quota", [{"vcpu": 1}, {"memory_mib": 1024}])
def test_cpu_and_memory_are_held_only_by_a_vm(stack, quota):
    tenant = add_tenant(stack, quota=quota)
    with tenant.create() as first:
        assert next(iter(quota)) in tenant.post("/v1/sandboxes", {}, expect=429).text
        first.act("suspend")
        with tenant.create():
            assert "quota" in first.act("wake", check=False)["terminal_error"]["message"]
            assert first.state == "suspended"
        first.act("wake")


@pytest.mark.long
def test_disks_and_snapshots_fill_the_storage_quota(stack):
    tenant = add_tenant(stack, quota={"storage_mib": 10240})
    with tenant.create() as sandbox:
        assert "storage_mib" in tenant.post("/v1/sandboxes", {}, expect=429).text
        assert "storage_mib" in tenant.post(f"{sandbox.path}/snapshots", {}, expect=429).text


@pytest.mark.long
def test_a_snapshot_is_charged_for_what_it_shared_with_a_deleted_one(stack):
    tenant = add_tenant(stack, quota={"storage_mib": 20000})
    with tenant.create() as sandbox:
        sandbox.sh("head -c 20M /dev/urandom > bulk")
        first, second = (sandbox.snapshot(snapshot_type="disk") for _ in range(2))
    assert second["size_bytes"] < 10 << 20
    tenant.delete(f"/v1/snapshots/{first['id']}", expect=204)
    both_mib = sum(math.ceil(snapshot["size_bytes"] / (1 << 20)) for snapshot in (first, second))
    # A change of terms makes every host report at once.
    stack.api.patch(f"/v1/tenants/{tenant.tenant_id}", {"quota": {"vcpu": 9}}, expect=200)
    assert held(tenant)["storage_mib"] == both_mib >= 20
    tenant.delete(f"/v1/snapshots/{second['id']}", expect=204)
    wait_until(lambda: not any(held(tenant).values()), "the quota to be free")


@pytest.mark.slow
def test_a_deletion_that_a_killed_worker_never_reported_frees_its_quota(stack):
    tenant = add_tenant(stack, quota={"sandboxes": 1})
    sandbox = tenant.create()
    os.kill(stack.pid("berth-scheduler"), signal.SIGSTOP)
    try:
        sandbox.delete()
        stack.kill("berth-vmm-worker")
        assert held(tenant)["sandboxes"] == 1
    finally:
        stack.kill("berth-scheduler")
        stack.wait_ready()
    wait_until(lambda: held(tenant)["sandboxes"] == 0, "the quota to be free")


@pytest.mark.long
def test_a_starting_worker_reports_on_a_tenant_once(stack):
    tenant = add_tenant(stack, quota={"sandboxes": 1})

    async def count_reports():
        async with bus_client(stack) as client:
            requests = await client.subscribe("registry.from.local.*")
            await client.flush()
            stack.kill("berth-vmm-worker")
            count = 0
            # A round ends with the usage.
            while not (request := await requests.next_msg(scaled(120))).subject.endswith(".meter") or not count:
                count += request.subject.endswith(".allot") and tenant.tenant_id.encode() in request.data
            return count

    with tenant.create() as sandbox:
        sandbox.act("kill")
        # After this the worker that is killed has nothing more to report.
        wait_until(lambda: held(tenant)["vcpu"] == 0 and usage(tenant)["vcpu_seconds"], "its last usage")
        count = asyncio.run(count_reports())
        stack.wait_ready()
    assert count == 1


class Account:
    """The test's own: when each step began and ended. Berth's instant lies between the two."""

    def __init__(self):
        self.steps = {}

    def step(self, name, action):
        began = time.time()
        result = action()
        self.steps[name] = began, time.time()
        return result

    def assert_holds(self, value, factor, *spans):
        least = sum(self.steps[end][0] - self.steps[start][1] for start, end in spans)
        most = sum(self.steps[end][1] - self.steps[start][0] for start, end in spans)
        assert 0 < least * factor <= value + 0.01
        assert value - 0.01 <= most * factor


@pytest.mark.long
def test_usage_agrees_with_a_scripted_life_in_which_the_worker_is_killed(net_stack, upstream):
    tenant, account = add_tenant(net_stack), Account()
    post = f"head -c 1000000 /dev/zero | curl -sS --data-binary @- http://{HOST}/"
    sandbox = account.step("create", lambda: tenant.create(network_policy=OPEN))
    sandbox.sh(post)
    net_stack.kill("berth-vmm-worker")
    net_stack.wait_ready()
    sandbox.sh(post)
    for action in ("pause", "wake", "suspend"):
        account.step(action, lambda action=action: sandbox.act(action))
        time.sleep(2)
    account.step("delete", sandbox.delete)

    def agrees():
        row = usage(tenant)
        account.assert_holds(row["vcpu_seconds"], 1, ("create", "pause"), ("wake", "suspend"))
        account.assert_holds(row["memory_gib_seconds"], 1, ("create", "suspend"))
        account.assert_holds(row["storage_gib_seconds"], 10, ("create", "delete"))
        # With the packets' headers.
        assert 2_000_000 < row["sent_bytes"] < 2_200_000
        return row

    wait_until(agrees, "the usage to be in")

    # Both make the worker send it all again, before the newer usage that is waited for.
    settled = agrees()
    net_stack.kill("berth-vmm-worker")
    net_stack.wait_ready()
    net_stack.api.post("/v1/hosts/local:rebuild", expect=204)
    later = add_tenant(net_stack)
    later.create().delete()
    wait_until(lambda: usage(later)["vcpu_seconds"], "newer usage")
    assert usage(tenant) | {"end": None} == settled | {"end": None}


def test_a_tenant_is_traced_billed_suspended_and_erased(net_stack, upstream, tmp_path):
    def berth(*args, **options):
        return net_stack.cli(*args, check=True, **options).stdout

    operator = net_stack.api
    berth("tenant", "create", "acme", "--sandboxes", 3, "--memory", "4G")
    acme = Api(operator.url, berth("key", "create", "--tenant", "acme", "--role", "admin").strip())
    described = acme.get("/v1/tenant", expect=200).json
    assert (described["quota"]["sandboxes"], described["quota"]["memory_mib"]) == (3, 4096)
    assert described["id"] in [tenant["id"] for tenant in operator.pages("/v1/tenants")]
    acme.post("/v1/secrets", {"name": "token", "value": "acme's own"}, expect=201)

    # Other tests share the stack.
    def is_as_before(listed, before):
        return lambda: set(listed()) <= before

    footprint, peers = net_stack.footprint, []
    has_no_vm = is_as_before(footprint.namespaces, set(footprint.namespaces()))
    has_no_data = is_as_before(footprint.subvolumes, set(footprint.subvolumes()))
    upstream.routes["/who"] = lambda handler: (peers.append(handler.connection.getpeername()), handler.reply())
    sandbox = acme.create(network_policy=OPEN)
    sandbox.sh(f"curl -sS http://{HOST}/who")
    ((address, port),) = peers

    def traced():
        source = ("--source-address", address, "--source-port", port)
        return json.loads(berth("trace", "--address", upstream.address, *source, "--json"))

    (connection,) = wait_until(traced, "the connection to be recorded")
    assert (connection["tenant_id"], connection["sandbox_id"]) == (described["id"], sandbox.id)
    assert (connection["address"], connection["port"], connection["name"]) == (upstream.address, 80, HOST)
    assert (
        operator.get("/v1/connections", params={"address": upstream.address, "port": 81}, expect=200).json["data"] == []
    )

    assert acme.pages("/v1/audit-logs") == [{"sandbox_id": sandbox.id}]
    berth("audit", "export", "--tenant", "acme", tmp_path)
    assert "/who" in (tmp_path / f"{sandbox.id}.jsonl").read_text()
    berth("audit", "verify", "--file", tmp_path / f"{sandbox.id}.jsonl")
    sandbox.snapshot(snapshot_type="disk")

    acme.post(f"{sandbox.path}/ports/8000/open", {"visibility": "public"}, expect=200)
    token = acme.post(f"{sandbox.path}/port-sessions", {"port": 8000, "protocol": "http"}, expect=201).json["attach"]
    operator.delete("/v1/tenants/acme", expect=412)
    operator.post("/v1/tenants/acme:suspend", expect=200)
    assert_refused(acme.get("/v1/sandboxes"), 403, "forbidden", reason="tenant_suspended")
    for path, key in ((f"{sandbox.path}/ports/8000/proxy/", None), (token["url"], token["token"])):
        assert "tenant_suspended" in acme.get(path, key=key, expect=403).text
    wait_until(has_no_vm, "its VM to end")
    operator.post("/v1/tenants/acme:resume", expect=200)
    wait_until(lambda: sandbox.state == "suspended", "it to be listed as suspended")

    berth("tenant", "suspend", "acme")
    wait_until(lambda: operator.delete("/v1/tenants/acme").status == 200, "the tenant to be erased")
    acme.get("/v1/sandboxes", expect=401)
    assert operator.get(f"/v1/tenants/{described['id']}", expect=200).json["state"] == "erased"
    assert operator.pages("/v1/audit-logs", tenant=described["id"]) == []
    wait_until(has_no_data, "its disks and snapshots to go")

    operator.post("/v1/hosts/local:rebuild", expect=204)
    wait_until(lambda: usage(operator, tenant=described["id"])["sent_bytes"], "its last usage")
    (bill,) = csv.DictReader(io.StringIO(berth("usage", "--tenant", described["id"], "--from", yesterday(), "--csv")))
    as_csv = {"tenant": described["id"], "from": yesterday(), "format": "csv"}
    (served,) = csv.DictReader(io.StringIO(operator.get("/v1/usage", params=as_csv, expect=200).text))
    assert list(served) == list(bill)
    assert (served["tenant_id"], served["sent_bytes"]) == (bill["tenant_id"], bill["sent_bytes"])
    assert bill["tenant_id"] == described["id"]
    assert float(bill["vcpu_seconds"]) > 0
    assert int(bill["sent_bytes"]) > 0

    # The name is free, and inherits nothing.
    berth("tenant", "create", "acme")
    assert add_key(operator, "admin", tenant="acme").pages("/v1/secrets") == []
