"""A guest whose root has replaced the daemon harms only itself. rogue_daemon.py plays it, in a real VM."""

import contextlib
import time
from pathlib import Path

import pytest
import rogue_daemon
from harness import wait_until
from support.api import add_tenant, assert_refused, second_api, start, unknown
from support.strain import Crowd, status_number, take_answers, unharmed

pytestmark = pytest.mark.long

MIB = 1 << 20
WASTE_BURST_BYTES, WASTE_BYTES_PER_S = 8 * MIB, 2 * MIB
# What the guest has written and the worker has yet to read.
IN_TRANSIT_BYTES = 5 * MIB
WORKER_THREADS, WORKER_QUEUE = 128, 1024
UNPACED = "127.0.0.1:7446"


def switch(rogue, mode, timeout=120):
    """Returns what it counted in the mode before."""
    reply = rogue.api.post(f"{rogue.path}/files:stat", {"path": f"/rogue/{mode}/"}, expect=200, timeout=timeout)
    return reply.json["entry"]["size_bytes"]


@contextlib.contextmanager
def rogue_of(tenant):
    def has_taken_over():
        # The daemon may be stopped with this call in its hands.
        with contextlib.suppress(TimeoutError):
            return switch(sandbox, "silent", timeout=1) is not None

    with tenant.create() as sandbox:
        tenant.put(f"{sandbox.path}/files/content?path=/rogue.py", data=Path(rogue_daemon.__file__).read_bytes())
        start(sandbox, "exec python3 -S /rogue.py", user="root")
        wait_until(has_taken_over, "the rogue to take over")
        yield sandbox


@pytest.fixture(scope="module")
def tenant(stack):
    return add_tenant(stack)


@pytest.fixture(scope="module")
def rogue(tenant):
    with rogue_of(tenant) as sandbox:
        yield sandbox


def assert_served(neighbour):
    assert neighbour.sh("echo well") == "well\n"
    neighbour.api.get(f"{neighbour.path}/stats", expect=200)


@pytest.mark.parametrize("flood", rogue_daemon.FLOODS)
def test_a_flood_is_read_slowly_and_dropped(stack, rogue, shared_sandbox, flood):
    with unharmed(stack, api_mib=8, others_mib=16):
        began = time.monotonic()
        switch(rogue, flood)
        assert_served(shared_sandbox)
        sent = switch(rogue, "silent")
        assert 0 < sent <= IN_TRANSIT_BYTES + WASTE_BURST_BYTES + WASTE_BYTES_PER_S * (time.monotonic() - began)


def guest_calls(rogue):
    process = f"{rogue.path}/processes/{unknown('proc')}"
    return {
        "exec": ("POST", f"{rogue.path}/exec", {"command": ["true"]}),
        "start": ("POST", f"{rogue.path}/commands", {"command": ["true"], "start": True}),
        "processes": ("GET", f"{rogue.path}/processes", None),
        "process": ("GET", process, None),
        "signal": ("POST", f"{process}:kill", None),
        "stat": ("POST", f"{rogue.path}/files:stat", {"path": "/x"}),
        "list": ("POST", f"{rogue.path}/files:list", {"path": "/x"}),
        "read": ("GET", f"{rogue.path}/files/content?path=x", None),
        "write": ("POST", f"{rogue.path}/files:write", {"path": "/x", "data_base64": "AAAA"}),
        "stats": ("GET", f"{rogue.path}/stats", None),
    }


@pytest.mark.parametrize(
    ("answer", "call", "status", "cause"),
    [
        ("undecodable", "exec", 500, "cannot be decoded"),
        ("swollen", "processes", 500, "too many parts"),
        ("swollen_output", "exec", 500, "too many parts"),
        ("too_much_output", "exec", 500, "more output than was asked for"),
        ("endless_list", "list", 400, "more than 10000 entries"),
        ("shouting", "exec", 500, "forged line"),
    ],
)
def test_a_bad_answer_is_named(stack, rogue, answer, call, status, cause):
    switch(rogue, answer)
    with unharmed(stack):
        reply = rogue.api.request(*guest_calls(rogue)[call], expect=status)
    assert cause in reply.json["message"]
    assert "\nforged line" not in stack.log("berth-api")


def test_no_answer_of_the_wrong_kind_upsets_a_route_or_fills_a_log(stack, rogue):
    with unharmed(stack):
        for answer in [name for name in rogue_daemon.ANSWERS if name.startswith("empty")] + ["undecodable"]:
            switch(rogue, answer)
            for call in guest_calls(rogue).values():
                # The client holds each reply against the description.
                rogue.api.request(*call)
        for _ in range(500):
            assert_refused(rogue.api.request(*guest_calls(rogue)["stat"]), 500, "internal")


@pytest.mark.parametrize(("answer", "method", "path"), [("no_output", "GET", "events"), ("no_input", "POST", "stdin")])
def test_instant_answers_with_no_progress_set_nothing_spinning(rogue, shared_sandbox, answer, method, path):
    began = time.monotonic()
    switch(rogue, answer)
    with Crowd(rogue.api.url) as crowd:
        crowd.ask(rogue.api, method, f"{rogue.path}/processes/{unknown('proc')}/{path}", b"x" * (method == "POST"))
        calls = wait_until(lambda: switch(rogue, answer), "the first call")
        assert_served(shared_sandbox)
        calls += switch(rogue, "silent")
    assert calls <= 8 + (time.monotonic() - began)


def test_calls_that_wait_for_a_silent_guest_leave_the_worker_to_others(stack, rogue, shared_sandbox, tmp_path):
    waiting, answers = set(), []

    def has_seen_both_outcomes():
        # Each holds one of the worker's threads for two to four seconds. With this many open, its queue must overflow.
        while len(waiting) < WORKER_THREADS + WORKER_QUEUE:
            waiting.add(crowd.ask(rogue.api, "GET", f"{rogue.path}/stats"))
        answers.extend(take_answers(waiting))
        return {status for status, _ in answers} >= {200, 429}

    switch(rogue, "silent")
    # An API that paces would hold most of them back, and refuse some itself.
    with (
        unharmed(stack, others_mib=64),
        second_api(stack, tmp_path, LISTEN=UNPACED, TENANT_CPU_PERCENT="0") as unpaced,
        Crowd(f"http://{UNPACED}") as crowd,
    ):
        wait_until(has_seen_both_outcomes, "the worker to answer one call and refuse another")
        assert_served(shared_sandbox)
        for status, body in answers:
            assert status == 200 or (status == 429 and f"{WORKER_QUEUE} requests that may wait" in body["message"])
        assert status_number(unpaced.pid, "VmHWM") <= 128 * 1024 or stack.is_sanitized
        # It waits behind its tenant's calls. One that times out there still takes effect, and the next gets 404.
        wait_until(lambda: rogue.api.delete(f"{rogue.path}?wait=true").status in {202, 404}, "the delete")
    assert_refused(rogue.api.get(rogue.path), 404, "not_found")


def test_a_flooding_guest_can_be_deleted_after_its_worker_has_restarted(stack, tenant, shared_sandbox):
    with rogue_of(tenant) as rogue:
        switch(rogue, "unasked_replies")
        stack.kill("berth-vmm-worker")
        stack.wait_ready()
        assert_served(shared_sandbox)
    assert_refused(tenant.get(rogue.path), 404, "not_found")


@pytest.mark.slow
def test_a_silent_guest_can_be_paused_and_stopped_and_starts_with_its_own_daemon(tenant):
    with rogue_of(tenant) as rogue:
        rogue.act("pause")
        rogue.act("stop")
        rogue.act("start")
        assert rogue.sh("echo honest") == "honest\n"
