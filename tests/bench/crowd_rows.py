"""A full host: many sandboxes alive, beside the records of many more."""

import contextlib
import copy
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from client import Client, elapsed_ms
from harness import Stack, wait_until
from rig import CONCURRENCY, cpu_s, pss_mib
from rows import create_and_run, in_turn, row
from table import NO_BASELINE, Result, at_most, no_less_than

MEMORY_MAX_MIB = 12 << 10
BATCH = 20
IDLE_WINDOW_S = 3
# The tables of worker.db that hold a stopped sandbox, and the column of each that names it.
TABLES = {
    "sandboxes": "id",
    "environments": "sandbox_id",
    "networks": "sandbox_id",
    "audit_logs": "sandbox_id",
    "meters": "id",
}


def copy_rows(database, original, count):
    """Gives each copy another end to its ID. That keeps the length, so the packed records stay well formed."""

    def renamed(value, name):
        if isinstance(value, bytes):
            return value.replace(original.encode(), name.encode())
        return name if value == original else value

    names = [f"{original[:-12]}{number:012x}" for number in range(count)]
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        for table, column in TABLES.items():
            (values,) = connection.execute(f"SELECT * FROM {table} WHERE {column} = ?", [original])
            copies = ([renamed(value, name) for value in values] for name in names)
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", copies)
    return names[-1]


def add_records(stack, count):
    """Making each would take half an hour. So one is made, and copied while its worker is down, disk shared."""
    with contextlib.closing(Client(stack)) as client:
        stopped = client.operate("POST", f"{client.create()}:kill")
    stack.down()
    (database,) = stack.dir.glob("state/worker/worker.db")
    last = copy_rows(database, stopped.rpartition("/")[2], count)
    stack.up()
    wait_until(lambda: stack.api.get(f"/v1/sandboxes/{last}", expect=200), "the records to be published", timeout=300)

    with contextlib.closing(Client(stack)) as client:
        listed, cursor = 0, ""
        while cursor is not None:
            page = client.call("GET", f"/v1/sandboxes?limit=100{cursor and '&cursor='}{cursor}")
            listed, cursor = listed + len(page["data"]), page["next_cursor"]
    assert listed == count + 1, f"{listed} records are listed"


def on_each(rig, action, items):
    def act(item):
        with rig.another_client() as client:
            return action(client, item)

    with ThreadPoolExecutor(CONCURRENCY) as threads:
        return list(threads.map(act, items))


def delete(client, sandbox):
    client.operate("DELETE", sandbox)


def fill(rig, count):
    """Stops short where one more batch could pass the bound on real memory."""

    def start(client, number):
        client.run(sandbox := client.create(), ["sh", "-c", f"echo {number} > /dev/shm/number"])
        return sandbox

    alive = []
    while len(alive) < count:
        if alive and pss_mib(rig.vmms()) * (1 + BATCH / len(alive)) > MEMORY_MAX_MIB:
            break
        alive += on_each(rig, start, range(len(alive), min(len(alive) + BATCH, count)))
    return alive


def count_answering(rig, alive):
    """Each must still have what was put in its memory."""

    def answers(client, number):
        check = ["grep", "-qx", str(number), "/dev/shm/number"]
        return client.call("POST", f"{alive[number]}/exec", {"command": check})["exit_code"] == 0

    return sum(on_each(rig, answers, range(len(alive))))


def sample(rig, count, crowd=()):
    """Times of creates from the pool, and of commands. `crowd` is the VMMs that are there already."""
    # The server may have closed the idle connection by now.
    rig.client.close()
    rig.client.connect()
    (creates,) = in_turn(count, lambda: create_and_run(rig, len(crowd), crowd)[0])
    sandbox = rig.client.create()
    rig.settle(len(crowd) + 1, crowd)
    (commands,) = in_turn(10 * count, lambda: elapsed_ms(rig.client.run, sandbox))
    rig.client.operate("DELETE", sandbox)
    return creates, commands


def measure_crowd(rig, wanted):
    """Yields the figures that need no baseline, and returns the samples that do."""
    alive = fill(rig, wanted)
    if len(alive) < wanted:
        yield f"stopped at {len(alive)} sandboxes, to stay under {MEMORY_MAX_MIB >> 10} GiB"
    yield Result("Alive and answering", "sandboxes", [count_answering(rig, alive)], no_less_than(100))

    wait_until(lambda: rig.pooled() == rig.warm_pool, "the warm pool to fill")
    vmms = rig.vmms()
    yield Result("Each of them (PSS)", "MiB", [pss_mib(vmms) / len(vmms)], NO_BASELINE)
    # The pool's VMs are among those, and these creates use them up.
    on_each(rig, delete, on_each(rig, lambda client, _: client.create(), range(rig.warm_pool)))
    crowd = vmms & rig.vmms()
    samples = sample(rig, 2 * rig.samples, crowd)

    before = cpu_s(crowd)
    time.sleep(IDLE_WINDOW_S)
    yield Result("All of them, idle", "% of a core", [(cpu_s(crowd) - before) * 100 / IDLE_WINDOW_S], NO_BASELINE)
    on_each(rig, delete, alive)
    return samples


@row("crowd")
def crowd(rig):
    """The crowd would weigh on a baseline that was taken in turn, so half of that comes before it and half after."""
    wanted, records = rig.options.sandboxes, rig.options.records
    before = sample(rig, rig.samples)

    settings = {"BERTH_WORKER_WARM_POOL": str(rig.warm_pool), "BERTH_WORKER_MEMORY_MIB": str(1 << 30)}
    full = copy.copy(rig)
    full.stack = Stack(rig.stack.bin_dir, settings)
    try:
        full.stack.up()
        add_records(full.stack, records)
        with contextlib.closing(Client(full.stack)) as full.client:
            crowded = yield from measure_crowd(full, wanted)
    finally:
        full.stack.close(check=False)

    after = sample(rig, rig.samples)
    for title, ours, *empty in zip(("Create", "Command"), crowded, before, after, strict=True):
        yield Result(
            f"{title} beside them, {records:,} records", "ms", ours, at_most(1.2), "empty host", sum(empty, ())
        )
