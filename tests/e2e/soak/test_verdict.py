"""The soak's readings and verdict see what a real stack is made to hold."""

import contextlib

import pytest
from harness import wait_until
from support.api import connect

from . import reading, verdict
from .run import SETTINGS

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def host(make_module_stack):
    return make_module_stack(SETTINGS)


def assert_named(leaks, *beginnings):
    leaks = list(leaks)
    assert [each for each in beginnings if not any(leak.startswith(each) for leak in leaks)] == [], leaks
    return True


def test_memory_that_a_watched_service_holds_is_a_leak(host):
    def leaks(victims=()):
        after = {"processes": reading.read_processes(host), "buckets": {}}
        return list(verdict.memory_leaks({"victims": victims, "before": before, "after": after}))

    before = {"processes": reading.read_processes(host)}
    assert leaks() == []
    head = f"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {host.key}\r\n"
    head += "Content-Type: application/json\r\nContent-Length: 200001\r\n\r\n"
    with contextlib.ExitStack() as unfinished:
        for _ in range(24):
            unfinished.enter_context(connect(host.url)).sendall(head.encode() + b" " * 200000)
        held = [f"{measure} of berth-api" for measure in ("heap", "threads")]
        wait_until(lambda: assert_named(leaks(), *held), "the API to hold the bodies")
        assert leaks(victims=["berth-api"]) == []


def test_a_bus_that_keeps_dying_costs_the_services_no_memory(host):
    before = {"processes": reading.read_processes(host)}
    for _ in range(8):
        host.kill("nats-server")
        host.wait_ready()
        host.api.get("/v1/sandboxes")
    after = {"processes": reading.read_processes(host)}
    leaks = verdict.memory_leaks({"victims": ["nats-server"], "before": before, "after": after})
    assert [leak for leak in leaks if leak.startswith("resident")] == []


def test_what_a_sandbox_leaves_is_a_leak(host):
    def read():
        return reading.read(host) | {"rest_s": 0}

    first = read()
    assert list(verdict.lasting_leaks(first, read())) == []
    # One alone holds hardly more descriptors than a service may open on first use.
    sandbox, _ = host.api.create(), host.api.create()
    host.api.put(f"{sandbox.path}/files/content", data=bytes(range(256)) * 20000, params={"path": "x"}, expect=200)
    sandbox.snapshot()
    host.api.delete(f"/v1/snapshots/{sandbox.snapshot()['id']}", expect=204)
    now = read()
    kinds = ("sandboxes", "snapshots", "processes", "mounts", "cgroups", "subvolumes", "files in the run directory")
    kinds += ("rows of worker.sandboxes", "descriptors of berth-vmm-worker", "bytes on disk of pool")
    assert_named(verdict.lasting_leaks(first, now), *kinds, "values in the bucket owners")

    markers = "the bucket snapshots has 1 markers"
    assert not any(leak.startswith(markers) for leak in verdict.lasting_leaks(first, now))
    assert_named(verdict.lasting_leaks(first, now | {"rest_s": -verdict.MARKER_LIFE_S}), markers)
