"""The locked bus, through NATS's own client."""

import asyncio
import ssl

import nats
from harness import scaled
from harness.fleet import BUS_NODES


def on_bus(fleet, machine, work, *, user="host"):
    """Runs work(client, errors) with that machine's credentials."""

    async def connected():
        errors = asyncio.Queue()
        etc = fleet.etc(machine)
        client = await nats.connect(
            f"tls://{BUS_NODES[0]}",
            tls=ssl.create_default_context(cafile=etc / "ca.pem"),
            user_credentials=str(etc / f"{user}.creds") if user else None,
            inbox_prefix=f"_INBOX.host.{machine}.test" if user == "host" else f"_INBOX.{user}.test",
            error_cb=errors.put,
            allow_reconnect=False,
            connect_timeout=scaled(30),
        )
        try:
            return await asyncio.wait_for(work(client, errors), scaled(60))
        finally:
            await client.close()

    return asyncio.run(connected())
