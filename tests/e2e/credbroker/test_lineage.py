"""Policy and grants follow the tree of forks."""

import contextlib
import os

import pytest
from support.api import assert_refused

HOST = "family.test"
VALUE = "sk-of-the-family"


@pytest.fixture(scope="module")
def service(internet):
    return internet.site(HOST)


@pytest.fixture
def secret(net_stack):
    name = f"token-{os.urandom(4).hex()}"
    net_stack.api.post("/v1/secrets", {"name": name, "value": VALUE}, expect=201)
    yield name
    net_stack.api.delete(f"/v1/secrets/{name}", expect=204)


@pytest.fixture(scope="module")
def root(net_stack):
    with net_stack.api.create(resources={"memory_mib": 256}) as sandbox:
        yield sandbox


@pytest.fixture
def fork():
    with contextlib.ExitStack() as cleanup:
        yield lambda parent, **fields: cleanup.enter_context(parent.fork(**fields)[0])


def policy(secret=None, *, allow=(HOST,), **terms):
    grant = {"secret": secret, "host": HOST, "header": "X-Key", "allow_plaintext": True, **terms}
    egress = {"default_action": "deny", "allow": [{"domain": host} for host in allow]}
    return {"egress": egress, "credentials": [grant] if secret else []}


def put(sandbox, document, expect=200):
    return sandbox.api.put(f"{sandbox.path}/network-policy", document, expect=expect)


def granted(sandbox):
    return [grant["secret"] for grant in sandbox.api.get(f"{sandbox.path}/network-policy").json["credentials"]]


@pytest.fixture
def ask(service):
    """Gives the secret as the server got it, or else the status. bash asks, since it starts far sooner than curl."""

    def ask(sandbox, path="/"):
        request = f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
        script = f"exec 3<>/dev/tcp/{service.address}/80; cat >&3; read -r _ status _ <&3; echo $status"
        status = int(sandbox.exec(["bash", "-c", script], input=request).stdout)
        return service.requests[-1].headers["X-Key"] if status == 200 else status

    return ask


@pytest.mark.nested
def test_revoking_at_the_root_stops_a_grandchild(net_stack, root, secret, fork, ask):
    put(root, policy(secret))
    child = fork(root)
    grandchild = fork(child)
    child.delete()
    assert (ask(grandchild), granted(grandchild)) == (VALUE, [secret])

    root.api.delete(f"{root.path}/credentials/{secret}", expect=204)
    assert (ask(root), ask(grandchild), granted(grandchild)) == (None, None, [])

    put(root, policy(secret))
    net_stack.kill("berth-credbroker")
    net_stack.wait_ready()
    assert (ask(root), ask(grandchild)) == (VALUE, None)


def test_a_child_only_narrows_and_shares_the_rate(root, secret, fork, ask):
    def terms(prefix, requests=3):
        return policy(secret, path_prefix=prefix, rate_limit={"requests": requests, "per": "1h"})

    put(root, terms("/a"))
    for wider in (policy(allow=[HOST, "elsewhere.test"]), terms("/"), policy(secret, path_prefix="/a")):
        assert_refused(root.api.post(f"{root.path}:fork", {"network_policy": wider}), 403, "forbidden")
    assert not [sandbox for sandbox in root.api.pages("/v1/sandboxes") if sandbox["parent_id"] == root.id]

    child = fork(root, network_policy=terms("/a/b", requests=100))
    assert "narrow" in put(child, terms("/a"), expect=403).json["message"]
    assert (ask(child, "/a/c"), ask(root, "/a/c"), ask(child, "/a/b"), ask(child, "/a/b")) == (None, *[VALUE] * 3)
    assert (ask(child, "/a/b"), ask(root, "/a/b")) == (429, 429)
    put(child, policy(allow=[]))
    assert ask(child) == 403


def test_a_rollback_keeps_the_present_policy_and_the_log(root, secret, ask):
    put(root, policy(secret))
    snapshot = root.snapshot()
    assert ask(root) == VALUE
    root.api.delete(f"{root.path}/credentials/{secret}", expect=204)
    log = root.api.pages(f"{root.path}/audit")
    root.rollback(snapshot["id"])
    assert (ask(root), granted(root)) == (None, [])

    put(root, policy(allow=[]))
    root.rollback(snapshot["id"])
    assert ask(root) == 403
    assert root.api.pages(f"{root.path}/audit")[: len(log)] == log
    root.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)


@pytest.mark.slow
def test_a_child_keeps_its_grant_when_the_root_is_deleted(net_stack, secret, fork, ask):
    with net_stack.api.create(resources={"memory_mib": 256}, network_policy=policy(secret)) as root:
        child = fork(root)
    assert ask(child) == VALUE
