"""A client on a stack's own bus."""

import contextlib
import re

import nats

from .waiting import scaled


@contextlib.asynccontextmanager
async def bus_client(stack):
    settings = (stack.footprint.run_dir / "nats.conf").read_text()
    address, password = (re.search(f'{key}: "(.*?)"', settings)[1] for key in ("listen", "password"))
    client = await nats.connect(f"nats://{address}", user="berth", password=password, connect_timeout=scaled(30))
    try:
        yield client
    finally:
        await client.close()
