"""What a provider's safeguards cost: TLS on the API, a locked bus, and a tenant with every kind of quota."""

import contextlib
import copy
import os
import ssl

from client import Client, elapsed_ms
from harness.daemons import Keeper, NatsNode, Service
from harness.fleet import PROGRAMS, merge, read_settings, start_all
from harness.site import Site
from harness.stack import run_berth
from load_rows import breakdown, create_by_step
from rows import create_and_run, in_turn, row
from table import DIFFERENCE, Result, at_most

QUOTA = {"sandboxes": 100, "vcpu": 100, "memory_mib": 1 << 20, "storage_mib": 1 << 30, "requests_per_minute": 1 << 20}


class TlsClient(Client):
    def __init__(self, server):
        self.trust = ssl.create_default_context(cafile=server.ca)
        super().__init__(server)

    def dial(self):
        return self.trust.wrap_socket(super().dial(), server_hostname="localhost")


class ManagedServer:
    """One machine with every role, as `berth host join` sets it up."""

    url = "https://localhost:7443"
    metrics_address = "127.0.0.1:9613"

    def __init__(self, rig, cleanup):
        def berth(*args, **options):
            return run_berth(rig.stack.berth, args, os.environ, check=True, **options).stdout

        site = cleanup.enter_context(contextlib.closing(Site(rig.stack.berth, rig.stack.scratch / "managed")))
        keeper = cleanup.enter_context(contextlib.closing(Keeper()))
        self.footprint, self.ca = site.footprint, rig.internet.ca
        pool, pem = f"--pool={site.dir}/pool", rig.internet.certificate("localhost")
        berth("pool", "init", pool)
        berth("host", "join", "--root", site.dir / "bus", input=berth("pool", "invite", "one", "--role=all", pool))
        own = {
            "api": {"listen": "127.0.0.1:7443", "tls_certificate": pem, "tls_key": pem},
            "metrics": {"worker": self.metrics_address},
            "broker": {"state_dir": site.dir / "broker"},
            "worker": {"allow_emulation": "yes", "allow_unfiltered_vmm": "yes", "warm_pool": rig.warm_pool},
        }
        settings = merge(read_settings([site.dir / "bus/etc/berth/berth.ini"]), site.settings, own)
        daemons = [NatsNode(keeper, site.dir / "bus", 'include "etc/berth/nats.conf"')]
        for kind, program in PROGRAMS.items():
            user = site.uid_base + 1 if kind == "gateway" else None
            daemons.append(Service(keeper, site.dir / kind, rig.stack.bin_dir / program, settings, user=user))
        start_all(daemons)
        self.key = berth("api-key", "bench", "--operator", pool).strip()


@row("managed")
def managed(rig):
    with contextlib.ExitStack() as cleanup:
        guarded = copy.copy(rig)
        guarded.stack = ManagedServer(rig, cleanup)
        guarded.client = cleanup.enter_context(contextlib.closing(TlsClient(guarded.stack)))
        guarded.client.call("PATCH", "/v1/tenants/bench", {"quota": QUOTA})
        guarded.stack.key = guarded.client.key = guarded.client.call("POST", "/v1/keys", {})["key"]
        guarded.settle()

        rounds = in_turn(5 * rig.samples, lambda: create_and_run(guarded), lambda: create_and_run(rig))
        ours, theirs = ([*zip(*times, strict=True)] for times in rounds)
        yield Result("Managed: create", "ms", ours[0], at_most(1.1), "Without", theirs[0])
        creates = in_turn(
            rig.samples, lambda: create_by_step(guarded, ManagedServer.metrics_address), lambda: create_by_step(rig)
        )
        our_parts, their_parts = map(breakdown, creates)
        for title, samples in our_parts.items():
            yield Result(title, "ms", samples, DIFFERENCE, "Without", their_parts[title])
        yield Result("Managed: create and a command", "ms", ours[1], at_most(1.1), "Without", theirs[1])
        with guarded.sandbox() as one, rig.sandbox() as other:
            ours, theirs = in_turn(
                30 * rig.samples, lambda: elapsed_ms(guarded.client.run, one), lambda: elapsed_ms(rig.client.run, other)
            )
        yield Result("Managed: a command", "ms", ours, at_most(1.1), "Without", theirs)
