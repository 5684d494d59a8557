"""Idempotency-Key: duplicates, late or concurrent, act once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Sandbox
from support.api import assert_refused, fresh_key, unknown

DUPLICATES = 8


def at_once(call):
    with ThreadPoolExecutor(DUPLICATES) as pool:
        return list(pool.map(lambda _: call(), range(DUPLICATES)))


def ids(reply):
    assert reply.status == 202, reply
    return reply.json["operation_id"], reply.json["sandbox_id"]


@pytest.mark.parametrize(
    ("key", "status"), [("k" * 1024, 202), ("a\t ~", 202), ("k" * 1025, 400), ("", 400), ("é", 400)]
)
def test_a_key_is_1_to_1024_printable_characters(api, shared_sandbox, key, status):
    api.post(f"{shared_sandbox.path}:wake", headers={"Idempotency-Key": key}, expect=status)


def test_a_create_and_a_delete_act_once_and_outlast_the_sandbox(stack, api):
    name, key = unknown("name"), fresh_key()
    body = {"name": name, "metadata": {"a": 1, "b": 2}}
    [first] = {ids(reply) for reply in at_once(lambda: api.post("/v1/sandboxes?wait=true", body, headers=key))}
    sandbox = Sandbox(api, first[1])
    assert [item["id"] for item in api.pages("/v1/sandboxes", name=name)] == [sandbox.id]

    respelled = {"metadata": {"b": 2, "a": 1}, "env": {}, "template": "seed", "runtime": None, "name": name, "x": 1}
    headers = key | {"Content-Type": "application/json"}
    assert ids(api.post("/api/v1/sandboxes", data=json.dumps(respelled, indent=4), headers=headers)) == first
    assert_refused(api.post("/v1/sandboxes", {"name": name}, headers=key), 409, "idempotency_conflict")

    # The same key again: its scope is the route.
    [deleted] = {ids(reply) for reply in at_once(lambda: api.delete(f"{sandbox.path}?wait=true", headers=key))}
    assert deleted[0] != first[0]

    stack.kill("berth-api")
    stack.wait_ready()
    assert ids(api.post("/v1/sandboxes", body, headers=key)) == first
    assert ids(api.delete(sandbox.path, headers=key)) == deleted
    assert api.pages("/v1/sandboxes", name=name) == []
    assert_refused(api.delete(sandbox.path, headers=fresh_key()), 404, "not_found")


def test_a_replayed_action_does_not_act_again(api, shared_sandbox, sandbox):
    key = fresh_key()
    first = ids(api.post(f"{sandbox.path}:pause?wait=true", headers=key))
    sandbox.act("wake")
    assert ids(api.post(f"{sandbox.path}:pause?wait=true", headers=key)) == first
    assert_refused(api.post(f"{shared_sandbox.path}:pause", headers=key), 409, "idempotency_conflict")
    assert sandbox.state == shared_sandbox.state == "running"

    path = f"{sandbox.path}:set_timeout"
    reply = api.post(path, {"timeout": "1h"}, headers=key, expect=200).json
    api.post(path, {"timeout": "2h"}, expect=200)
    assert api.post(path, {"timeout": "1h", "other": None}, headers=key, expect=200).json == reply
    assert sandbox.get()["idle_timeout"] == "7200s"


def test_a_refused_request_does_not_use_up_its_key(api, shared_sandbox):
    key = fresh_key()
    api.patch(shared_sandbox.path, {"metadata": []}, headers=key, expect=422)
    api.patch(shared_sandbox.path, {"resources": {"vcpu": 0}}, headers=key, expect=400)
    api.patch(f"/v1/sandboxes/{unknown('sbx')}", {}, headers=key, expect=404)
    api.patch(shared_sandbox.path, {}, headers=key, expect=202)


def test_a_replayed_command_is_the_same_session_with_a_new_token(api, sandbox):
    key, path, body = fresh_key(), f"{sandbox.path}/commands", {"command": ["echo", "hi"]}
    first = api.post(path, body, headers=key, expect=201).json
    again = api.post(path, body | {"stdin": False, "env": {}, "cwd": None}, headers=key, expect=201).json
    assert again["session_id"] == first["session_id"]
    assert_refused(api.get(first["attach"]["events_url"], key=first["attach"]["token"]), 401, "unauthorized")
    assert api.events(again["attach"]["events_url"], key=again["attach"]["token"]).output().stdout == b"hi\n"
    assert_refused(api.post(path, {"command": ["echo"]}, headers=key), 409, "idempotency_conflict")

    api.delete(f"{sandbox.path}/sessions/{first['session_id']}", expect=200)
    assert_refused(api.post(path, body, headers=key), 409, "conflict", reason="session_ended")
    sandbox.delete()
    assert api.post(path, body, headers=key, expect=201).json["session_id"] == first["session_id"]


@pytest.mark.parametrize("starts", [False, True])
def test_duplicates_of_a_streamed_command_run_it_once(api, shared_sandbox, starts):
    key, marks = fresh_key(), unknown("marks")
    body = {"command": ["sh", "-c", f"echo ran >> {marks}; echo $$"], "start": starts}
    outputs = at_once(lambda: api.events(f"{shared_sandbox.path}/commands", body, headers=key, expect=201).output())
    [pid] = {int(output.stdout) for output in outputs}
    assert pid > 1
    assert shared_sandbox.sh(f"cat {marks}") == "ran\n"


@pytest.mark.parametrize("padding", [0, 100_000], ids=["recorded", "too large to record"])
def test_duplicates_of_an_exec_run_it_once(api, shared_sandbox, padding):
    key, marks = fresh_key(), unknown("marks")
    body = {"command": ["sh", "-c", f"cat >> {marks}; echo $$; head -c {padding} /dev/zero"], "stdin_base64": "cmFu"}

    def run():
        return api.post(f"{shared_sandbox.path}/exec", body, headers=key, expect=200).body

    assert len({*at_once(run), run()}) == 1
    assert shared_sandbox.sh(f"cat {marks}") == "ran"
