"""The routes for sandboxes, operations, stats and templates."""

import re

import pytest
from support.api import assert_refused, fresh_key, unknown


def entries(count, key_size=4, value="v"):
    return {f"k{i}".ljust(key_size, "k"): value for i in range(count)}


OVER_THE_LIMIT = [
    ("template", {"template": "t" * 256}),
    ("template", {"template": "base:" + "t" * 129}),
    ("template", {"template": "base@sha256:" + "a" * 65}),
    ("name", {"name": "é" * 128 + "x"}),
    ("env", {"env": entries(257)}),
    ("env", {"env": entries(1, key_size=129)}),
    ("env", {"env": entries(1, value="v" * 8193)}),
    ("env", {"env": entries(8, value="v" * 8189)}),
    ("metadata", {"metadata": entries(65)}),
    ("metadata", {"metadata": entries(1, key_size=129)}),
    ("metadata", {"metadata": entries(1, value="v" * 1025)}),
    ("metadata", {"metadata": entries(16, value="v" * 1021)}),
    ("resources.vcpu", {"resources": {"vcpu": 0}}),
    ("resources.vcpu", {"resources": {"vcpu": 33}}),
    ("resources.memory_mib", {"resources": {"memory_mib": 127}}),
    ("resources.memory_mib", {"resources": {"memory_mib": 8193}}),
    ("resources.disk_mib", {"resources": {"disk_mib": 0}}),
    ("resources.disk_mib", {"resources": {"disk_mib": 131073}}),
    ("idle_timeout", {"idle_timeout": "1234567890s"}),
    ("idle_timeout", {"idle_timeout": "0.5s"}),
    ("idle_action", {"idle_action": "delete"}),
]
UNSUPPORTED = [
    ("snapshot_id", {"snapshot_id": "latest"}),
    ("auto_lifecycle", {"auto_lifecycle": {}}),
    ("runtime", {"runtime": "gvisor"}),
    ("runtime", {"runtime": "ch"}),
]


def test_what_is_over_a_limit_or_unsupported_is_refused_by_name(api):
    before = len(api.sandboxes())
    for field, body in OVER_THE_LIMIT + UNSUPPORTED:
        reply = api.post("/v1/sandboxes", body)
        assert_refused(reply, 400, "invalid_request", field=field)
        assert field in reply.json["message"]
    assert len(api.sandboxes()) == before


def test_what_is_at_each_limit_is_kept(api, make_sandbox):
    name = "é" * 126 + "'\"\n;"
    env = entries(1, key_size=128, value="v" * 8192) | {f"E{i:03}": "x" * 220 for i in range(255)}
    env["E000"] += "x" * (65536 - sum(len(key) + len(value) for key, value in env.items()))
    metadata = {"m" * 128: "v" * 1024, "min": -(2**63), "max": 2**63 - 1, "yes": True, "no": False} | entries(59)
    sandbox = make_sandbox(name=name, env=env, metadata=metadata, idle_timeout="999999999s", idle_action="delete")

    record = sandbox.get()
    assert (record["name"], record["metadata"]) == (name, metadata)
    assert (record["idle_timeout"], record["idle_action"]) == ("999999999s", "delete")
    assert "env" not in record
    assert sandbox.sh("echo $E000") == env["E000"] + "\n"
    assert [item["id"] for item in api.pages("/v1/sandboxes", name=name)] == [sandbox.id]


def test_a_space_client_creates_polls_and_deletes(api):
    body = {"template": "seed:latest", "runtime": "firecracker", "name": None, "auto_lifecycle": None, "env": {}}
    accepted = api.post("/v1/sandboxes", body | {"resources": {"vcpu": 1}}, headers=fresh_key(), expect=202).json
    assert re.fullmatch(r"sbx_[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}", accepted["sandbox_id"])
    path, operation_path = f"/v1/sandboxes/{accepted['sandbox_id']}", f"/v1/operations/{accepted['operation_id']}"
    assert api.get(operation_path, expect=200).json["kind"] == "create_sandbox"

    operation = api.get(f"{operation_path}?wait=true", expect=200).json
    assert (operation["state"], operation["target_id"]) == ("succeeded", accepted["sandbox_id"])
    assert (operation["result"]["state"], operation["result"]["action"]) == ("running", None)
    assert operation["created_at"] <= operation["started_at"] <= operation["completed_at"] == operation["updated_at"]

    record = api.get(path, expect=200).json
    assert record in api.pages("/v1/sandboxes")
    assert (record["state"], record["name"], record["template"]) == ("running", None, "base")
    assert record["resources"] == {"vcpu": 1, "memory_mib": None, "disk_mib": None}
    assert all(record["allocated"].values())
    assert (record["idle_timeout"], record["idle_action"]) == ("21600s", "suspend")
    assert record["conditions"][0].items() >= {"condition_type": "ready", "status": "true"}.items()

    assert api.operate("DELETE", path)["result"]["action"] == "delete"
    assert_refused(api.get(path), 404, "not_found")
    assert_refused(api.post(f"{path}:wake"), 404, "not_found")
    assert_refused(api.post(f"{path}/exec", {"command": ["true"]}), 404, "not_found")
    assert accepted["sandbox_id"] not in [sandbox.id for sandbox in api.sandboxes()]
    assert api.get(operation_path, expect=200).json == operation


@pytest.mark.parametrize("template", ["no-such-template", "base:v9", "base@sha256:000000000000"])
def test_an_unknown_template_is_accepted_and_then_fails(api, template):
    operation = api.operate("POST", "/v1/sandboxes", {"template": template}, check=False)
    assert (operation["state"], operation["terminal_error_code"], operation["result"]) == ("failed", "not_found", None)
    assert re.split("[:@]", template)[0] in operation["terminal_error"]["message"]
    assert_refused(api.get(f"/v1/sandboxes/{operation['target_id']}"), 404, "not_found")


def test_lists_are_paged_newest_first_and_filtered(api, make_sandbox):
    run = unknown("run")
    made = [make_sandbox(name=f"{run}-{i}", metadata={"run": run, "n": i, "odd": i == 1}) for i in range(3)]
    made[0].act("pause")

    def listed(**filters):
        found = [item["id"] for item in api.pages("/v1/sandboxes", **{"metadata.run": run}, **filters)]
        return [[sandbox.id for sandbox in made].index(sandbox_id) for sandbox_id in found]

    assert listed() == listed(limit=0) == listed(limit=1) == listed(limit=5000) == listed(template="seed") == [2, 1, 0]
    assert listed(state="paused") == [0]
    assert listed(state="running", limit=1) == [2, 1]
    assert listed(name=f"{run}-1") == listed(**{"metadata.odd": "true"}) == listed(**{"metadata.n": 1}) == [1]
    assert listed(template="other") == listed(name="' OR 1=1 --") == listed(**{"metadata.absent": ""}) == []
    assert made[0].state == "paused"

    assert api.get("/v1/sandboxes", params={"metadata.run": run, "limit": 3}).json["next_cursor"] is None
    first = api.get("/v1/sandboxes", params={"metadata.run": run, "limit": 1}).json
    assert re.fullmatch(r"pc1_[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+", first["next_cursor"])
    made[2].delete()
    assert listed(cursor=first["next_cursor"]) == [1, 0]
    assert_refused(api.get("/v1/templates", params={"cursor": first["next_cursor"]}), 400, "invalid_request")


@pytest.mark.parametrize(
    "query",
    ["limit=-1", "limit=x", "limit=65536", "cursor=", "cursor=pc1_a.b", "cursor=" + "c" * 4097, "state=asleep"],
    ids=lambda query: query[:20],
)
def test_a_bad_query_is_refused(api, query):
    assert_refused(api.get(f"/v1/sandboxes?{query}"), 400, "invalid_request", field=query.partition("=")[0])


def test_each_action_reaches_its_state_and_is_told_as_events(api, sandbox):
    steps = [("pause", "paused"), ("resume", "running"), ("suspend", "suspended"), ("restore", "running")]
    steps += [("pause", "paused"), ("wake", "running"), ("wake", "running"), ("stop", "stopped"), ("kill", "stopped")]
    with api.events(f"{sandbox.path}/lifecycle-events") as events:
        assert events.until("operation.completed").data["event"]["kind"] == "create_sandbox"
        for action, state in steps:
            operation = sandbox.act(action)
            assert (operation["kind"], operation["result"]["action"]) == (f"{action}_sandbox", action)
            assert operation["result"]["state"] == sandbox.state == state
            assert events.until("operation.completed").data["operation_id"] == operation["id"]

        wake = f"POST {sandbox.path}:start"
        for route in ("exec", "commands"):
            reply = api.post(f"{sandbox.path}/{route}", {"command": ["true"]})
            assert_refused(reply, 409, "conflict", reason="sandbox_not_running", state="stopped", wake=wake)
        impossible = sandbox.act("pause", check=False)
        assert impossible["terminal_error_code"] in ("failed_precondition", "conflict")
        assert events.until("operation.failed").data["operation_id"] == impossible["id"]

        api.operate("PATCH", sandbox.path, {"resources": {"memory_mib": 256}})
        assert sandbox.act("start")["result"]["state"] == "running"
        assert sandbox.get()["resources"]["memory_mib"] == 256
        assert 128 << 10 < int(sandbox.sh("awk '/MemTotal/ {print $2}' /proc/meminfo")) <= 256 << 10

        resumed_after = events.last_id
        with api.events(f"{sandbox.path}/lifecycle-events", last_event_id=resumed_after) as resumed:
            sandbox.delete()
            rest = list(resumed)
        assert rest == list(events)
        assert rest[0].id > resumed_after
        assert (rest[-1].type, rest[-1].data["event"]["kind"]) == ("operation.completed", "delete_sandbox")


def test_an_operation_has_events_by_page_and_by_stream(api, shared_sandbox):
    accepted = api.post(f"{shared_sandbox.path}:wake", expect=202).json
    path = f"/v1/operations/{accepted['operation_id']}/events"
    streamed = list(api.events(path))
    assert [event.type for event in streamed] == ["operation.created", "operation.claimed", "operation.completed"]
    assert [event.id for event in streamed] == [event.data["sequence"] for event in streamed]
    assert api.pages(path) == api.pages(path, limit=1) == [event.data for event in streamed]
    assert list(api.events(path, last_event_id=streamed[0].id)) == streamed[1:]


def test_patch_replaces_metadata_and_refuses_what_cannot_change(api, shared_sandbox):
    for metadata in ({"a": 1}, {"b": "two"}, {}):
        assert api.operate("PATCH", shared_sandbox.path, {"metadata": metadata})["kind"] == "update_sandbox"
        api.operate("PATCH", shared_sandbox.path, {"metadata": None})
        assert shared_sandbox.get()["metadata"] == metadata
    for field, body in [
        ("resources.disk_mib", {"resources": {"disk_mib": 20000}}),
        ("resources.memory_mib", {"resources": {"memory_mib": 8193}}),
        ("metadata", {"metadata": entries(65)}),
        ("auto_lifecycle", {"auto_lifecycle": {}}),
    ]:
        assert_refused(api.patch(shared_sandbox.path, body), 400, "invalid_request", field=field)
    resize = api.operate("PATCH", shared_sandbox.path, {"resources": {"vcpu": 2}}, check=False)
    assert resize["terminal_error_code"] in ("failed_precondition", "conflict")


def test_set_timeout_restarts_the_clock_and_wakes_nothing(api, shared_sandbox):
    path = f"{shared_sandbox.path}:set_timeout"
    shared_sandbox.act("pause")
    before = shared_sandbox.get()
    reply = api.post(path, {"timeout": "1.5d"}, expect=200).json
    after = shared_sandbox.get()
    assert reply["idle_timeout"] == after["idle_timeout"] == "129600s"
    assert reply["expires_at"] == after["expires_at"] > before["expires_at"]
    assert after["state"] == "paused"
    assert_refused(api.post(path, {"timeout": "soon"}), 400, "invalid_request", field="timeout")
    assert_refused(api.post(path, {}), 422, "invalid_request", field="timeout")
    assert_refused(api.post(f"{shared_sandbox.path}:wake?wait=maybe"), 400, "invalid_request", field="wait")
    shared_sandbox.act("wake")


def test_stats_are_given_once_or_as_a_stream_that_ends_with_the_sandbox(api, sandbox):
    before = api.get(f"{sandbox.path}/stats", expect=200).json
    assert before["sandbox_id"] == sandbox.id
    assert 0 < before["memory_current"] <= before["memory_max"]
    sandbox.sh("true")
    with api.events(f"{sandbox.path}/metrics-stream") as events:
        first, second = next(events), next(events)
        assert first.type == second.type == "metrics"
        assert before["cpu_usage_usec"] < first.data["cpu_usage_usec"] <= second.data["cpu_usage_usec"]
        sandbox.delete()
        assert events.until("error").data["retryable"] is False
        assert list(events) == []


def test_stats_count_the_command_that_came_just_before(api, sandbox):
    """Callers share readings, but none gets one that was taken before it asked."""

    def cpu_us():
        return api.get(f"{sandbox.path}/stats", expect=200).json["cpu_usage_usec"]

    for _ in range(10):
        before = cpu_us()
        sandbox.exec(["/bin/true"])
        assert cpu_us() > before


def test_templates_are_listed_and_named_by_digest(api, make_sandbox):
    [base] = api.pages("/v1/templates", limit=1)
    digest = base["variants"][0]["content_hash"]
    for name in ("base", "seed"):
        assert api.get(f"/v1/templates/{name}", expect=200).json["variants"][0]["content_hash"] == digest
    assert_refused(api.get("/v1/templates/other"), 404, "not_found")
    assert make_sandbox(template=f"base@{digest[:19]}").get()["template_digest"] == digest
