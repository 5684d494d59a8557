"""Rolling snapshots, on tiers of seconds. A whole week of the default tiers is in tests/unit."""

from collections import Counter

import pytest
from harness import scaled, wait_until
from support.api import start
from support.lifecycle import SMALL_HOST
from support.snapshot import emptied_afterwards, volumes

# Of the full tiers that are due only the longest is taken, so a round must be shorter than LONGEST, on a slow host too.
SHORTEST, SHORT, LONG, LONGEST = (f"{scaled(seconds):g}s" for seconds in (0.25, 0.5, 1, 2))
KEPT = {SHORTEST: 3, SHORT: 1, LONG: 2, LONGEST: 2}
TIERS = f"{SHORTEST}:disk:3, {SHORT}:disk:1, {LONG}:full:2, {LONGEST}:full:2"


@pytest.fixture(scope="module")
def module_host(make_module_stack):
    return make_module_stack(SMALL_HOST | {"BERTH_WORKER_SNAPSHOT_TIERS": TIERS, "BERTH_WORKER_MAX_SNAPSHOTS": "1"})


@pytest.fixture
def host(module_host):
    with emptied_afterwards(module_host):
        yield module_host


def ids(sandbox, tier=None):
    return {each["id"] for each in sandbox.snapshots() if tier in (None, each["retention_tier"])}


def await_rounds(sandbox):
    """Until a sandbox that is at work has had a new snapshot of the longest tier."""
    before = ids(sandbox, LONGEST)
    wait_until(lambda: ids(sandbox, LONGEST) - before, "the longest tier", timeout=120)


@pytest.mark.nested
def test_tiers_keep_their_counts_in_bounded_space_and_pass_over_a_sandbox_at_rest(host):
    busy, resting = host.api.create(), host.api.create()
    start(busy, "while :; do date +%N >time; sleep 0.05; done", retain=True)
    kept = busy.snapshot(label="kept")
    assert "max_snapshots" in host.api.post(f"{busy.path}/snapshots", {}, expect=429).json["message"]
    for sandbox in (busy, resting):
        sandbox.act("enable_snapshots")

    def counts(sandbox):
        return Counter(each["retention_tier"] for each in sandbox.snapshots() if each["retention_tier"])

    wait_until(lambda: counts(busy) == KEPT and len(counts(resting)) == len(KEPT), "every tier to fill", timeout=120)
    at_rest = ids(resting)
    await_rounds(busy)
    assert (len(at_rest), ids(resting)) == (len(KEPT), at_rest)

    # A change to memory alone is one for the full tiers alone.
    resting.sh("echo changed >/dev/shm/note")
    wait_until(lambda: ids(resting) - at_rest, "a snapshot of the change")
    resting.act("disable_snapshots")
    newest, *_ = snapshots = resting.snapshots()
    assert {each["snapshot_type"] for each in snapshots if each["id"] not in at_rest} == {"full"}
    assert newest["label"].startswith(f"f-{newest['retention_tier']}-")
    resting.sh("rm /dev/shm/note")
    resting.rollback(newest["label"])
    assert resting.sh("cat /dev/shm/note") == "changed\n"
    resting.delete()

    busy.act("disable_snapshots")
    assert counts(busy) == KEPT
    expected = (1 + 1 + sum(KEPT.values()), 1 + KEPT[LONG] + KEPT[LONGEST])
    wait_until(lambda: (len(volumes(host, "disk_")), len(volumes(host, "image_"))) == expected, "the pruned to go")
    busy.delete()
    assert host.api.pages("/v1/snapshots") == [kept]
