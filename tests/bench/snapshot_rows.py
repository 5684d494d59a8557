"""The rows for snapshots, rollback and forks."""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from client import elapsed_ms
from rig import CONCURRENCY
from rows import MIB, in_turn, row
from table import NO_BASELINE, Result, at_most, no_more_than

DIRTY_MIB = 16
BROOD = 20

BLOCK_BYTES = 4096
FILE_BLOCKS = 16384
CHANGED_BLOCKS = 512
GENERATIONS = 50

# Rewrites distinct blocks, which its seed scatters over the file.
SCATTER = f"""
srand($ARGV[0]);
$chosen{{int rand {FILE_BLOCKS}}} = 1 while keys %chosen < {CHANGED_BLOCKS};
open NOISE, "<", "/dev/urandom" and open FILE, "+<", "scattered" or die $!;
for (keys %chosen) {{
    sysread NOISE, $block, {BLOCK_BYTES};
    sysseek FILE, $_ * {BLOCK_BYTES}, 0;
    syswrite(FILE, $block) == {BLOCK_BYTES} or die $!;
}}
"""


def write_noise(rig, sandbox, path, size_mib):
    rig.client.run(sandbox, ["dd", "if=/dev/urandom", f"of={path}", "bs=1M", f"count={size_mib}", "conv=notrunc"])


def dirty(rig, sandbox, vm_count=1):
    write_noise(rig, sandbox, "/dev/shm/noise", DIRTY_MIB)
    rig.settle(vm_count)


@contextlib.contextmanager
def snapshots(rig):
    """Gives a function that takes one. They are deleted at the end."""
    taken = []

    def take(sandbox, snapshot_type="full"):
        taken.append(rig.client.call("POST", f"{sandbox}/snapshots", {"snapshot_type": snapshot_type}))
        return taken[-1]

    yield take
    for snapshot in taken:
        rig.client.call("DELETE", f"/v1/snapshots/{snapshot['id']}")


def fork_and_run(rig, parent, count):
    """The time until every child has run a command, and how long the parent stood still."""
    dirty(rig, parent)
    with contextlib.ExitStack() as cleanup:
        clients = [cleanup.enter_context(rig.another_client()) for _ in range(count)]
        threads = cleanup.enter_context(ThreadPoolExecutor(CONCURRENCY))
        started = time.perf_counter()
        reply = rig.client.call("POST", f"{parent}:fork", {"count": count})
        children = [f"/v1/sandboxes/{child['id']}" for child in reply["sandboxes"]]
        list(threads.map(lambda client, child: client.run(child), clients, children))
        took_ms = (time.perf_counter() - started) * 1000
    for child in children:
        rig.client.operate("DELETE", child)
    rig.settle(1)
    return took_ms, reply["standstill_us"] / 1000


@row("fork", warm_pool=0)
def fork(rig):
    with rig.sandbox() as parent:
        times, floor = in_turn(rig.samples, lambda: fork_and_run(rig, parent, 1), rig.floor_ms)
    ran, stood = zip(*times, strict=True)
    yield Result(f"Fork, {DIRTY_MIB} MiB dirty, and command", "ms", ran, at_most(1.5), "F", floor)
    yield Result("The parent stands still", "ms", stood, NO_BASELINE)


@row("fork-many", warm_pool=0)
def fork_many(rig):
    with rig.sandbox() as parent, rig.floors(BROOD) as bare_ms:
        times, bare = in_turn(rig.samples // 4 + 1, lambda: fork_and_run(rig, parent, BROOD), bare_ms)
    ran, stood = zip(*times, strict=True)
    yield Result(f"Fork of {BROOD} and commands", "ms", ran, at_most(1.2), f"{BROOD} F, {CONCURRENCY} at once", bare)
    yield Result("The parent stands still", "ms", stood, NO_BASELINE)


@row("rollback", warm_pool=0)
def rollback(rig):
    def back_and_run():
        rig.client.operate("POST", f"{sandbox}:rollback", {"snapshot_name": snapshot["id"], "auto_restart": True})
        rig.client.run(sandbox)

    def rollback_ms():
        dirty(rig, sandbox)
        took_ms = elapsed_ms(back_and_run)
        rig.settle(1)
        return took_ms

    with snapshots(rig) as take, rig.sandbox() as sandbox:
        snapshot = take(sandbox)
        times, floor = in_turn(rig.samples, rollback_ms, rig.floor_ms)
    yield Result("Rollback and command", "ms", times, at_most(1.2), "F", floor)


@row("snapshot", warm_pool=0)
def snapshot_by_size(rig):
    def snapshot_ms(sandbox):
        dirty(rig, sandbox, 2)
        started = time.perf_counter()
        snapshot = take(sandbox)
        return (time.perf_counter() - started) * 1000, snapshot["standstill_us"] / 1000

    with snapshots(rig) as take:
        large, small = (rig.client.create({"resources": {"memory_mib": size}}) for size in (4096, 512))
        samples = in_turn(rig.samples // 2 + 1, lambda: snapshot_ms(large), lambda: snapshot_ms(small))
        for sandbox in (large, small):
            rig.client.operate("DELETE", sandbox)
    (large_ms, stood), (small_ms, _) = (zip(*times, strict=True) for times in samples)
    yield Result("Full snapshot of 4 GiB", "ms", large_ms, at_most(2), "of 512 MiB", small_ms)
    yield Result("The sandbox stands still", "ms", stood, NO_BASELINE)


def pool_used_mib(rig):
    """Data and metadata, as the file system counts them once all that was deleted is gone."""
    pool = rig.stack.footprint.pool
    for command in ("filesystem", "subvolume", "filesystem"):
        subprocess.run(["btrfs", command, "sync", pool], check=True, capture_output=True, timeout=300)
    usage = os.statvfs(pool)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize / MIB


@row("space", warm_pool=0)
def space(rig):
    """The snapshot before holds all that a change replaces, so the pool grows by the cost of keeping both."""

    def growth(title, changed_mib, change, snapshot_type):
        before = pool_used_mib(rig)
        change()
        take(sandbox, snapshot_type)
        return Result(title, "MiB", [pool_used_mib(rig) - before], no_more_than(1.2 * changed_mib + 1))

    def scatter():
        rig.client.run(sandbox, ["perl", "-e", SCATTER, str(next(seeds))])

    seeds = iter(range(GENERATIONS))
    changed_mib = CHANGED_BLOCKS * BLOCK_BYTES / MIB
    with snapshots(rig) as take, rig.sandbox() as sandbox:
        dirty(rig, sandbox)
        take(sandbox)
        yield growth(f"Full snapshot, {DIRTY_MIB} MiB dirty", DIRTY_MIB, lambda: dirty(rig, sandbox), "full")

        write_noise(rig, sandbox, "scattered", FILE_BLOCKS * BLOCK_BYTES // MIB)
        take(sandbox, "disk")
        yield growth(f"Disk snapshot, {changed_mib:g} MiB scattered", changed_mib, scatter, "disk")
        for _ in range(GENERATIONS - 2):
            scatter()
            take(sandbox, "disk")
        yield growth(f"The {GENERATIONS}th such snapshot", changed_mib, scatter, "disk")
