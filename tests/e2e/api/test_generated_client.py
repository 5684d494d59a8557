"""SPACE ships no SDK: its users feed /openapi-m1.json to OpenAPI Generator, and so does this test."""

import base64
import importlib
import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from harness import scaled, wait_until
from openapi_spec_validator import validate

STABLE = {
    *(f"{verb}Sandbox" for verb in ("create", "get", "delete", "pause", "suspend", "wake")),
    *(f"{verb}Process" for verb in ("get", "signal", "kill")),
    *("listSandboxes", "getOperation", "createCommand", "listProcesses", "streamSessionEvents"),
}


@pytest.fixture(scope="module")
def description(api):
    return api.get("/openapi-m1.json", key=None, expect=200)


@pytest.fixture
def space(description, tmp_path, monkeypatch):
    """The generated package."""
    (tmp_path / "m1.json").write_bytes(description.body)
    generator = Path(sys.executable).with_name("openapi-generator-cli")
    options = "generate -g python -i m1.json --package-name space --additional-properties generateSourceCodeOnly=true"
    subprocess.run([generator, *options.split()], cwd=tmp_path, check=True, timeout=scaled(300))
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("space")


def test_the_descriptions_are_valid(api, description):
    full = api.get("/openapi.json", key=None, expect=200).json
    validate(full)
    validate(description.json)
    assert api.get("/openapi-full.json", expect=200).json == full
    api.get("/openapi-full.json", key=None, expect=401)


def test_the_stable_description_has_the_form_that_clients_rely_on(description):
    paths = description.json["paths"].values()
    operations = [operation for item in paths for method, operation in item.items() if method != "parameters"]
    assert sorted(operation["operationId"] for operation in operations) == sorted(STABLE)
    assert description.json["servers"] == [{"url": "/v1"}]
    assert '"enum"' not in description.text and '"tags"' not in description.text


def test_a_generated_client_drives_every_stable_operation(api, space):
    def client(token):
        return space.DefaultApi(space.ApiClient(space.Configuration(host=f"{api.url}/v1", access_token=token)))

    def key():
        return uuid.uuid4().hex

    def finish(accepted):
        wait_until(lambda: control.get_operation(accepted.operation_id).completed_at, "the operation", timeout=300)
        assert control.get_operation(accepted.operation_id).state == "succeeded"
        return accepted.sandbox_id

    def start(*argv):
        """The process's ID, and its events after it has started."""
        command = control.create_command(key(), sandbox_id, space.CreateCommandRequest(command=list(argv)))
        stream = client(command.attach.token).stream_session_events_without_preload_content(command.session_id)
        events = (json.loads(line[5:]) for line in iter(stream.readline, b"") if line.startswith(b"data:"))
        assert [next(events)["type"] for _ in range(2)] == ["attached", "process_started"]
        return command.process_id, events

    control = client(api.key)
    metadata = {"text": "a", "number": 1, "flag": True}
    request = space.CreateSandboxRequest(template="seed:latest", env={"WORD": "hi"}, metadata=metadata)
    sandbox_id = finish(control.create_sandbox(key(), request))
    assert control.get_sandbox(sandbox_id).metadata == metadata
    assert [sandbox.id for sandbox in control.list_sandboxes(1).data] == [sandbox_id]

    (signalled, signalled_events), (killed, killed_events) = start("sleep", "600"), start("sleep", "600")
    for action, state in (("pause", "paused"), ("wake", "running"), ("suspend", "suspended"), ("wake", "running")):
        finish(getattr(control, f"{action}_sandbox")(key(), sandbox_id))
        assert control.get_sandbox(sandbox_id).state == state

    assert [process.process_id for process in control.list_processes(sandbox_id).data] == sorted([signalled, killed])
    assert control.signal_process(sandbox_id, signalled, space.ProcessSignalRequest(signal=15)).ok
    assert control.kill_process(sandbox_id, killed).ok
    assert (next(signalled_events)["exit_code"], next(killed_events)["exit_code"]) == (143, 137)
    assert control.get_process(sandbox_id, killed).exit_status == "signaled"

    command = control.create_command(key(), sandbox_id, space.CreateCommandRequest(command=["printenv", "WORD"]))
    assert base64.b64encode(b"hi\n").decode() in client(command.attach.token).stream_session_events(command.session_id)

    finish(control.delete_sandbox(key(), sandbox_id))
    with pytest.raises(space.ApiException) as caught:
        control.get_sandbox(sandbox_id)
    assert caught.value.status == 404
