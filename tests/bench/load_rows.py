"""The rows for creates: where one's time goes, a steady stream of them, and a burst."""

import contextlib
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from client import elapsed_ms
from rig import CONCURRENCY, METRICS_ADDRESS
from rows import in_turn, row
from table import NO_BASELINE, Result, at_least, at_most, no_more_than, percentile

BURST = 50
# The fewest of which the 99th percentile is not the worst.
STEADY_CREATES = 100
SATURATING_CREATES = 24
STEADY_POOL = 4
STEADY_CLIENTS = 32

GUEST_STEP = "set_identity"
# The worker's steps, as berth_step_seconds names them.
PARTS = {
    "Of that: admitting it": ("admit",),
    "Of that: claiming a VM": ("check_request", "reserve", "create_vm", "keep_authority", "give_grants"),
    "Of that: recording the result": ("commit",),
    "Of that: syncing the database": ("sync",),
    "Of that: copying it to KV": ("publish",),
}


def step_totals_ms(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{address}/metrics", timeout=60
    ) as reply:
        sums = re.findall(r'^berth_step_seconds_sum\{step="(\w+)"\} (.*)', reply.read().decode(), re.M)
    return {step: float(seconds) * 1000 for step, seconds in sums}


def create_by_step(rig, address=METRICS_ADDRESS):
    """The time that the client saw, and each step's."""
    rig.settle()
    before, created = step_totals_ms(address), []
    took_ms = elapsed_ms(lambda: created.append(rig.client.create()))
    steps = {step: total - before.get(step, 0) for step, total in step_totals_ms(address).items()}
    rig.client.operate("DELETE", *created)
    return took_ms, steps


def breakdown(creates):
    """The samples of each part of Berth's share."""
    parts = {title: [sum(steps[name] for name in names) for _, steps in creates] for title, names in PARTS.items()}
    known = [GUEST_STEP, *(name for names in PARTS.values() for name in names)]
    rest = [took_ms - sum(steps[name] for name in known) for took_ms, steps in creates]
    return parts | {"Of that: API, scheduler and bus": rest}


@row("share")
def share(rig):
    """A pooled VM is running already, so the VMM's part is the one message to its guest."""
    (creates,) = in_turn(2 * rig.samples, lambda: create_by_step(rig))
    own = [took_ms - steps[GUEST_STEP] for took_ms, steps in creates]
    yield Result("Berth's own share of a create", "ms", own, no_more_than(5))
    for title, samples in breakdown(creates).items():
        yield Result(title, "ms", samples, NO_BASELINE)
    yield Result("Beside it: the guest's answer", "ms", [steps[GUEST_STEP] for _, steps in creates], NO_BASELINE)


def lifecycle_ms(rig, due):
    """Creates a sandbox at that time, runs a command and deletes it. A create that starts late counts as slow."""
    with rig.another_client() as client:
        time.sleep(max(0, due - time.perf_counter()))
        sandbox = client.create()
        took_ms = (time.perf_counter() - due) * 1000
        client.run(sandbox)
        client.operate("DELETE", sandbox)
    return took_ms


def saturated_rate(rig):
    """Lifecycles a second. The time until the pool is full again counts, since its VMs were made beforehand."""

    def run_all():
        with ThreadPoolExecutor(CONCURRENCY) as threads:
            list(threads.map(lambda _: lifecycle_ms(rig, 0), range(SATURATING_CREATES)))
        rig.settle()

    rig.settle()
    return SATURATING_CREATES * 1000 / elapsed_ms(run_all)


def steady(rig, title):
    rate = saturated_rate(rig) / 2
    with ThreadPoolExecutor(STEADY_CLIENTS) as threads:
        start = time.perf_counter() + 0.1
        times = list(threads.map(lambda number: lifecycle_ms(rig, start + number / rate), range(STEADY_CREATES)))
    yield Result(f"{title}: p99", "ms", [percentile(times, 99)], at_most(2), "p50", times)
    yield Result("At half the host's rate", "creates/s", [rate], NO_BASELINE)


@row("steady-hit", warm_pool=STEADY_POOL)
def steady_hit(rig):
    yield from steady(rig, f"Steady creates, pool of {STEADY_POOL}")


@row("steady-miss", warm_pool=0)
def steady_miss(rig):
    yield from steady(rig, "Steady creates, no pool")


def burst_ms(rig):
    def create_and_run(client):
        sandboxes.append(sandbox := client.create())
        client.run(sandbox)

    rig.settle()
    sandboxes = []
    with contextlib.ExitStack() as cleanup:
        clients = [cleanup.enter_context(rig.another_client()) for _ in range(BURST)]
        threads = cleanup.enter_context(ThreadPoolExecutor(BURST))
        took_ms = elapsed_ms(lambda: list(threads.map(create_and_run, clients)))
    for sandbox in sandboxes:
        rig.client.operate("DELETE", sandbox)
    rig.settle()
    return took_ms


@row("burst", warm_pool=0)
def burst(rig):
    """A round is long enough to need no warming up."""
    with rig.floors(BURST) as bare_ms:
        rounds = [(burst_ms(rig), bare_ms()) for _ in range(rig.samples // 6 + 1)]
    ours, bare = ([BURST * 1000 / took_ms for took_ms in times] for times in zip(*rounds, strict=True))
    yield Result(f"Burst of {BURST} and commands", "creates/s", ours, at_least(0.8), f"F, {CONCURRENCY} at once", bare)
