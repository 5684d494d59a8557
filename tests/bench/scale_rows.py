"""The control plane at scale: the real API, scheduler, broker and NATS, with simulated workers."""

import contextlib
import random
import select
import time

from client import Client, elapsed_ms
from harness.simulated import SimulatedFleet
from rig import cpu_s, pss_mib
from rows import in_turn, row
from table import Result, at_most, no_less_than

SMALL = 10, 1000
LARGE = 1000, 100_000
CONNECTIONS = 16
CREATES_PER_SAMPLE = 1000


class MeasuredFleet(SimulatedFleet):
    def __init__(self, rig, cleanup, number, hosts, sandboxes):
        super().__init__(rig.stack.bin_dir, rig.stack.scratch / f"scale-{number}", cleanup, hosts, sandboxes, number)
        self.client = cleanup.enter_context(contextlib.closing(Client(self)))
        self.pages, self.ids = ["/v1/sandboxes?limit=100"], []
        while True:
            page = self.client.call("GET", self.pages[-1])
            self.ids += [sandbox["id"] for sandbox in page["data"]]
            if not page["next_cursor"]:
                break
            self.pages.append(f"{self.pages[0]}&cursor={page['next_cursor']}")
        assert len(self.ids) == sandboxes, f"{len(self.ids)} of {sandboxes} sandboxes are listed"

    def place_ms(self):
        return elapsed_ms(self.client.create)

    def get_ms(self):
        return elapsed_ms(self.client.call, "GET", f"/v1/sandboxes/{random.choice(self.ids)}")

    def page_ms(self):
        return elapsed_ms(self.client.call, "GET", random.choice(self.pages))

    def placements_per_s(self, clients):
        """Each client has one create in flight."""
        request = self.client.head("POST", "/v1/sandboxes?wait=true", 2) + b"{}"
        by_socket = {client.socket: client for client in clients}
        started = time.perf_counter()
        for client in clients:
            client.socket.sendall(request)
        unsent = CREATES_PER_SAMPLE - len(clients)
        while by_socket:
            ready, _, _ = select.select(by_socket, [], [], 60)
            assert ready, "a create was not answered"
            for connection in ready:
                assert by_socket[connection].read_json()["operation"]["state"] == "succeeded"
                unsent -= 1
                if unsent >= 0:
                    connection.sendall(request)
                else:
                    del by_socket[connection]
        return CREATES_PER_SAMPLE / (time.perf_counter() - started)


@row("scale")
def scale(rig):
    with contextlib.ExitStack() as cleanup:
        small, large = MeasuredFleet(rig, cleanup, 0, *SMALL), MeasuredFleet(rig, cleanup, 1, *LARGE)
        yield "simulated workers: {:,} with {:,} sandboxes, against {:,} with {:,}".format(*LARGE, *SMALL)
        for title, measure in (
            ("Placement, simulated workers", "place_ms"),
            ("Get, simulated workers", "get_ms"),
            ("A page of 100, simulated workers", "page_ms"),
        ):
            ours, baseline = in_turn(20 * rig.samples, getattr(large, measure), getattr(small, measure))
            yield Result(title, "ms", ours, at_most(2), "The small fleet", baseline)

        clients = [cleanup.enter_context(contextlib.closing(Client(large))) for _ in range(CONNECTIONS)]
        pids = {daemon.name: [daemon.pid] for daemon in large.daemons} | {"simulated workers": [large.workers.pid]}
        before = {name: cpu_s(pid) for name, pid in pids.items()}
        rates = [large.placements_per_s(clients) for _ in range(rig.samples)]
        yield Result("Placements, simulated workers", "1/s", rates, no_less_than(1000))
        for name, pid in pids.items():
            each_us = (cpu_s(pid) - before[name]) / len(rates) / CREATES_PER_SAMPLE * 1e6
            yield f"{name}: {each_us:.0f} µs of CPU for each, and {pss_mib(pid):.0f} MiB"
