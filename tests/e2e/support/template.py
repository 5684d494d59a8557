"""What the tests of templates share."""

import contextlib
import hashlib

from harness import wait_until
from harness.stack import SHARED_SUBVOLUMES


def upload(api, name, content):
    key = hashlib.sha256(content).hexdigest()
    assert api.put(f"/v1/templates/{name}/uploads/{key}", data=content, expect=200).json["size_bytes"] == len(content)
    return key


def build(api, name, *, check=True, **fields):
    """Returns the build once it has ended, with its log's lines as `log`."""
    path = f"/v1/templates/{name}/builds"
    ended = api.post(f"{path}?wait=true", fields, expect=202, timeout=600).json
    ended["log"] = [entry["text"] for entry in api.pages(f"{path}/{ended['id']}/log")]
    assert ended["state"] == ("ready" if check else "failed"), "\n".join(ended["log"])
    return ended


def names(api, **params):
    return [template["name"] for template in api.pages("/v1/templates", **params)]


def holdings(stack):
    """The volumes, sandboxes and uploads that templates and their builds can hold."""
    volumes = [name for name in stack.footprint.subvolumes() if not name.startswith(SHARED_SUBVOLUMES)]
    uploads = list(stack.footprint.run_dir.glob("state/*/uploads/*/*"))
    return sorted(volumes), sorted(sandbox.id for sandbox in stack.api.sandboxes()), uploads


@contextlib.contextmanager
def templates_removed(stack):
    """For a stack with no warm pool. Afterwards it deletes the new templates, and then nothing of them may be left."""
    before, kept = holdings(stack), names(stack.api, all="true")
    try:
        yield
    finally:
        for name in set(names(stack.api, all="true")) - set(kept):
            stack.api.delete(f"/v1/templates/{name}", expect=204)
    assert_holds_no_more(stack, before)


def assert_holds_no_more(stack, before):
    def is_so():
        added = [set(now) - set(then) for now, then in zip(holdings(stack), before, strict=True)]
        assert not any(added), added
        return True

    wait_until(is_so, "the builds to give everything back", timeout=30)
