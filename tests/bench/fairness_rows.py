"""One tenant's p90 beside another's flood."""

import contextlib
import json
import math
import multiprocessing
import selectors
import time

from client import Client, elapsed_ms
from harness import wait_until
from rows import row
from support.api import add_tenant
from table import Result, at_most

FLOOD_CONNECTIONS = 256
# The flood's first second is a burst that is not paced, and its first requests then wait for longer than later ones.
FLOOD_LEAD_S = 1.5
FLOOD_LEAD_ANSWERS = 2 * FLOOD_CONNECTIONS
THINKING_S = 0.005
ROUNDS = 3
# For this long after the other tenant's last request, the next row's would be paced.
PRESENCE_S = 10


def flood(client, request, stop, answered):
    """Each connection sends the request again as soon as it is answered."""
    with selectors.DefaultSelector() as selector:
        for _ in range(FLOOD_CONNECTIONS):
            connection = client.dial()
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ)
        while not stop.value:
            for key, _ in selector.select(0.1):
                part = key.fileobj.recv(1 << 16)
                assert part, "the flood's connection was closed"
                if part.endswith(b"}\n"):
                    answered.value += 1
                    key.fileobj.sendall(request)


@contextlib.contextmanager
def flooding(client, request, rates, stay_present):
    def is_steady():
        stay_present()
        return answered.value >= FLOOD_LEAD_ANSWERS

    stop, answered = multiprocessing.RawValue("i"), multiprocessing.RawValue("q")
    process = multiprocessing.get_context("fork").Process(target=flood, args=(client, request, stop, answered))
    process.start()
    try:
        time.sleep(FLOOD_LEAD_S)
        wait_until(is_steady, "the flood to become steady", timeout=60)
        began, before = time.monotonic(), answered.value
        yield
        rates.append((answered.value - before) / (time.monotonic() - began))
    finally:
        stop.value = 1
        process.join()
    assert process.exitcode == 0


def p90_ms(action, count):
    samples = []
    for _ in range(count):
        time.sleep(THINKING_S)
        samples.append(elapsed_ms(action))
    return sorted(samples)[math.ceil(0.9 * count) - 1]


@row("fairness")
def fairness(rig):
    tenant = add_tenant(rig.stack)
    other = Client(tenant)
    with rig.sandbox() as own, contextlib.closing(other):
        theirs = other.create()
        rig.settle(2)
        wide = json.dumps({"command": [], "x": [{}] * 10_000}).encode()
        command = json.dumps({"command": ["/bin/true"]}).encode()
        floods = {
            "lists": other.head("GET", "/v1/sandboxes"),
            "stats": other.head("GET", f"{theirs}/stats"),
            "wide JSON": other.head("POST", f"{theirs}/exec", len(wide)) + wide,
            "commands": other.head("POST", f"{theirs}/exec", len(command)) + command,
        }
        actions = {
            "a read": (lambda: rig.client.call("GET", own), 20 * rig.samples),
            "exec": (lambda: rig.client.run(own), 10 * rig.samples),
        }
        for name, request in floods.items():
            quiet, flooded, rates = [], [], []
            for _ in range(ROUNDS):
                rig.settle(2)
                quiet.append([p90_ms(*action) for action in actions.values()])
                with flooding(other, request, rates, lambda: rig.client.call("GET", own)):
                    flooded.append([p90_ms(*action) for action in actions.values()])
            for i, action in enumerate(actions):
                ours, baseline = [figures[i] for figures in flooded], [figures[i] for figures in quiet]
                yield Result(f"p90 of {action}, flood of {name}", "ms", ours, at_most(2), "With no flood", baseline)
            yield f"{FLOOD_CONNECTIONS} connections of another tenant got {sum(rates) / ROUNDS:.0f} answers a second"
        tenant.operate("DELETE", theirs)
    time.sleep(PRESENCE_S)
