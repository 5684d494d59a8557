"""Is this nats-server fit for a cluster? No part of Berth runs here: see docs/fleet.md."""

import asyncio
import contextlib
import random

import nats
import pytest
from harness import wait_until
from harness.daemons import Keeper, NatsNode
from harness.fleet import start_all
from harness.waiting import scaled

BUCKETS = 40
KEYS = 8
# Longer than the election's timeout, which is at most 9 s.
FAULT_S = 12
# These ports and monitors are not the fleet's.
NUMBERS = range(3, 6)
SETTINGS = """
server_name: nats-{number}
listen: 127.0.0.1:{port}
jetstream {{ store_dir: "." }}
cluster {{ name: test, listen: 127.0.0.1:{route_port}, routes: [{routes}] }}
"""


@pytest.fixture
def nodes(nats_server, tmp_path):
    routes = ", ".join(f"nats://127.0.0.1:{6222 + n}" for n in NUMBERS)
    with contextlib.closing(Keeper()) as keeper:
        texts = {n: SETTINGS.format(number=n, port=4222 + n, route_port=6222 + n, routes=routes) for n in NUMBERS}
        nodes = [NatsNode(keeper, tmp_path / f"nats-{n}", text, n, nats_server) for n, text in texts.items()]
        start_all(nodes)
        yield nodes
        for node in nodes:
            node.kill()


async def write(bucket, chance):
    """As Berth does: puts, deletes, and swaps that lose."""
    key, kind = f"key-{chance.randrange(KEYS)}", chance.random()
    with contextlib.suppress(nats.errors.Error):
        if kind < 0.2:
            await bucket.delete(key)
        elif kind < 0.4:
            await bucket.update(key, b"swapped", last=1)
        else:
            await bucket.put(key, b"v" * chance.randrange(500))


async def crash(nodes):
    nodes[0].kill()
    await asyncio.sleep(FAULT_S)


async def freeze(nodes):
    for node in nodes:
        node.pause()
        await asyncio.sleep(0.002)
    await asyncio.sleep(FAULT_S)
    for node in nodes:
        node.resume()


async def ignore(_):
    pass


async def write_through(fault, nodes, chance):
    client = await nats.connect([f"nats://127.0.0.1:{4222 + n}" for n in NUMBERS], error_cb=ignore)
    jetstream = client.jetstream(timeout=2)
    buckets = []
    async with asyncio.timeout(scaled(120)):
        while len(buckets) < BUCKETS:
            with contextlib.suppress(nats.errors.Error):
                buckets.append(await jetstream.create_key_value(bucket=f"b{len(buckets)}", replicas=3))

    async def keep_writing(bucket):
        while not faulting.done():
            await write(bucket, chance)
            await asyncio.sleep(chance.random() / 10)

    async def fault_soon():
        await asyncio.sleep(1)
        await fault(nodes)

    faulting = asyncio.create_task(fault_soon())
    await asyncio.gather(faulting, *map(keep_writing, buckets))
    await client.close()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [crash, freeze])
def test_the_replicas_agree_after(nodes, fault, seed):
    asyncio.run(write_through(fault, nodes, random.Random(seed)))
    start_all(nodes)

    def contents(node):
        return {
            name: [s["state"][key] for key in ("messages", "bytes", "last_seq")] for name, s in node.streams().items()
        }

    def agree():
        first, *others = map(contents, nodes)
        assert len(first) == BUCKETS
        assert all(messages for messages, *_ in first.values())
        assert others == [first, first]
        return True

    wait_until(agree, "the replicas to agree", timeout=30)
