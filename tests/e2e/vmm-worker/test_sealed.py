"""On one host, a sandbox that sleeps under its tenant's key."""

import json
import os
from pathlib import Path

import pytest
from harness import wait_until
from support.lifecycle import SMALL_HOST, Witness, failure
from support.sealing import Marker, bring_key, new_key


def search(stack, marker):
    return marker.find(stack.scratch, stack.footprint.run_dir)


def store_files(stack, kind):
    """Unlike glob(), walk() passes over a directory that goes meanwhile."""
    top = stack.footprint.run_dir / "state/worker/store" / kind
    return [Path(parent, name) for parent, _, names in os.walk(top) for name in names]


def test_a_marker_leaves_every_file_with_a_key_and_the_sandbox_wakes_only_with_that_key(make_stack):
    stack = make_stack(SMALL_HOST)
    marker = Marker()
    sandbox = stack.api.create(env=marker.env)
    marker.plant(sandbox)
    witness = Witness(sandbox)
    sandbox.act("suspend")
    found = {path.name.removesuffix("-wal") for path in search(stack, marker)}
    assert found >= {"disk", "memory", "worker.db"}

    bring_key(stack.api)
    sandbox.act("suspend")
    assert search(stack, marker) == set()
    assert marker.text in json.dumps(stack.api.pages(f"{sandbox.path}/audit"))
    stack.cli("audit", "verify", sandbox.id, check=True)

    stored = {path: path.stat().st_mtime_ns for path in store_files(stack, "chunks")}
    key = new_key()
    stack.api.post("/v1/encryption-key/rotate", key, expect=200)
    assert stored and {path: path.stat().st_mtime_ns for path in store_files(stack, "chunks")} == stored

    stack.api.post("/v1/encryption-key/withdraw", expect=200)
    assert "withdrawn" in failure(sandbox.act("wake", check=False))[1]
    for refused in (
        stack.api.post(f"{sandbox.path}/exec", {"command": ["true"]}),
        stack.api.get(f"{sandbox.path}/audit"),
    ):
        assert (refused.status, refused.details["reason"]) == (409, "key_withdrawn")
    assert sandbox.state == "suspended"

    stack.api.post("/v1/encryption-key/restore", key, expect=200)
    sandbox.act("wake")
    marker.assert_kept(sandbox)
    assert witness.is_alive
    sandbox.act("suspend")
    assert search(stack, marker) == set()
    assert any(sandbox.id in str(path) for path in store_files(stack, "bundles"))
    sandbox.delete()
    wait_until(
        lambda: not [path for path in store_files(stack, "bundles") if sandbox.id in str(path)], "its bundles to go"
    )


@pytest.fixture(scope="module")
def keyed(make_module_stack):
    stack = make_module_stack(SMALL_HOST)
    stack.key_body = bring_key(stack.api)
    return stack


@pytest.mark.slow
def test_a_suspend_that_cannot_seal_says_so_and_is_sealed_later(keyed):
    marker = Marker()
    with keyed.api.create(env=marker.env) as sandbox:
        marker.plant(sandbox)
        keyed.api.post("/v1/encryption-key/withdraw", expect=200)
        try:
            assert "suspended, but not yet sealed" in failure(sandbox.act("suspend", check=False))[1]
            assert sandbox.state == "suspended"
        finally:
            keyed.api.post("/v1/encryption-key/restore", keyed.key_body, expect=200)
        wait_until(lambda: not search(keyed, marker), "the sandbox to be sealed", timeout=180)
        marker.assert_kept(sandbox)


@pytest.mark.slow
def test_a_sealed_sandbox_does_all_that_a_clear_one_does(keyed):
    marker = Marker()
    with keyed.api.create(env=marker.env) as sandbox:
        marker.plant(sandbox)
        sandbox.act("suspend")
        keyed.down()
        keyed.up()
        (child,) = sandbox.fork()
        with child:
            marker.assert_kept(child)
        snapshot = sandbox.snapshot(snapshot_type="full")
        sandbox.act("stop")
        wait_until(lambda: not search(keyed, marker), "the sandbox to be sealed again")
        sandbox.act("start")
        assert sandbox.sh("cat /root/note; echo $MARKER; ls /dev/shm", user="root").split() == [marker.text] * 2
        sandbox.act("stop")
        sandbox.rollback(snapshot["id"])
        marker.assert_kept(sandbox)


@pytest.mark.slow
def test_a_flipped_bit_fails_a_wake_and_loses_nothing_more(keyed):
    with keyed.api.create() as sandbox:
        sandbox.act("suspend")
        before = set(store_files(keyed, "chunks"))
        sandbox.sh("head -c 1M /dev/urandom > /dev/shm/noise; echo kept > /dev/shm/note")
        sandbox.act("suspend")
        chunk = max(set(store_files(keyed, "chunks")) - before, key=lambda path: path.stat().st_size)
        whole = chunk.read_bytes()
        chunk.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
        assert "is corrupt" in failure(sandbox.act("wake", check=False))[1]
        assert sandbox.state == "suspended"
        chunk.write_bytes(whole)
        sandbox.act("wake")
        assert sandbox.sh("cat /dev/shm/note") == "kept\n"
