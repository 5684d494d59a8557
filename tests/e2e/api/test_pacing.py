"""A tenant's commands and large bodies wait for their turn while another tenant is there."""

import contextlib
import json
import os

import pytest
from harness import Api, wait_until
from support.api import add_tenant, assert_refused, second_api
from support.strain import Crowd, take_answers

pytestmark = pytest.mark.long

ADDRESS = "127.0.0.1:7445"
TRUE = json.dumps({"command": ["true"]}).encode()
WIDE = json.dumps({"command": [], "x": [{}] * 15_000}).encode()


@contextlib.contextmanager
def on_one_cpu():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


@pytest.fixture
def stingy(stack, tmp_path):
    """The URL of a second API, at which a second pays for 25 plain requests or 3.3 commands."""
    with on_one_cpu(), second_api(stack, tmp_path, LISTEN=ADDRESS, TENANT_CPU_PERCENT="1"):
        yield f"http://{ADDRESS}"


@pytest.mark.parametrize("body", [TRUE, WIDE], ids=["commands", "wide JSON"])
def test_too_much_work_gets_its_tenant_refused_and_no_other(stack, stingy, shared_sandbox, body):
    greedy, modest = Api(stingy, stack.key), Api(stingy, add_tenant(stack).key)

    def is_refused():
        modest.get("/v1/sandboxes", expect=200)
        if (reply := greedy.get(shared_sandbox.path)).status != 200:
            assert_refused(reply, 429, "rate_limited", share="time")
            return True
        return any(status == 429 and "their turn" in error["message"] for status, error in take_answers(waiting))

    modest.get("/v1/sandboxes", expect=200)
    with Crowd(stingy) as crowd:
        # As plain requests, this many would wait for 4 s.
        waiting = {crowd.ask(greedy, "POST", f"{shared_sandbox.path}/exec", body) for _ in range(100)}
        wait_until(is_refused, "the tenant's time to run out")
        modest.get("/v1/sandboxes", expect=200)


def test_a_command_that_was_accepted_starts_though_its_client_left_while_it_waited(stack, stingy, sandbox):
    Api(stingy, add_tenant(stack).key).get("/v1/sandboxes", expect=200)
    body = json.dumps({"command": ["touch", "/tmp/started"], "start": True}).encode()
    with Crowd(stingy) as crowd:
        # Enough to make it wait, and too few for a refusal even if each takes the longest turn there is.
        for _ in range(10):
            crowd.ask(stack.api, "POST", f"{sandbox.path}/exec", TRUE)
        crowd.ask(stack.api, "POST", f"{sandbox.path}/commands", body)
        for _ in range(10):
            crowd.ask(stack.api, "POST", f"{sandbox.path}/exec", TRUE)
        wait_until(lambda: list(stack.api.pages(f"{sandbox.path}/sessions")), "its session")
    wait_until(lambda: sandbox.sh("ls /tmp").count("started"), "the command to run")
