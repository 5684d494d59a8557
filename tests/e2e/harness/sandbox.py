"""One sandbox, through the API."""

import base64
from dataclasses import dataclass


@dataclass
class Result:
    exit_code: int
    status: str
    stdout: bytes
    stderr: bytes
    json: dict


class Sandbox:
    def __init__(self, api, sandbox_id):
        self.api = api
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def get(self):
        return self.api.get(self.path, expect=200).json

    @property
    def state(self):
        return self.get()["state"]

    def exec(self, argv, *, input=None, **fields):
        """Runs a command to its end. The fields are those of the request, such as user, env and timeout."""
        body = {"command": list(argv), **fields}
        if input is not None:
            body["stdin_base64"] = base64.b64encode(input).decode()
        reply = self.api.post(f"{self.path}/exec", body, expect=200, timeout=300).json
        stdout, stderr = (base64.b64decode(reply[f"{name}_base64"]) for name in ("stdout", "stderr"))
        return Result(reply["exit_code"], reply["status"], stdout, stderr, reply)

    def sh(self, script, **fields):
        """Runs a shell script that must succeed, and returns its output as text."""
        result = self.exec(["sh", "-c", script], **fields)
        assert result.exit_code == 0, f"{script!r} gave {result.exit_code}: {result.stderr[-1000:]!r}"
        return result.stdout.decode()

    def act(self, action, json=None, *, check=True):
        """Returns the operation once it has ended. With `check` it must have succeeded."""
        return self.api.operate("POST", f"{self.path}:{action}", json, check=check)

    def snapshot(self, **fields):
        """Returns the snapshot. The fields are label and snapshot_type. It stays until its stack is closed."""
        return self.api.post(f"{self.path}/snapshots", fields, expect=201, timeout=300).json

    def snapshots(self, **filters):
        return self.api.pages(f"{self.path}/snapshots", **filters)

    def rollback(self, name, *, auto_restart=True, check=True):
        return self.act("rollback", {"snapshot_name": name, "auto_restart": auto_restart}, check=check)

    def fork(self, count=1, **fields):
        """Returns the children, for the caller to delete."""
        reply = self.api.post(f"{self.path}:fork", {"count": count, **fields}, expect=201, timeout=300)
        return [Sandbox(self.api, child["id"]) for child in reply.json["sandboxes"]]

    def delete(self):
        """It may be gone already."""
        if self.api.get(self.path).status != 404:
            self.api.operate("DELETE", self.path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete()
