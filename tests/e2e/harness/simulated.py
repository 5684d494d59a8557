"""The real API, scheduler, broker and NATS, with simulated workers: many sandboxes' records, and no VM."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from .api import Api
from .daemons import Keeper, NatsNode, Service
from .stack import run_berth

# One process plays every worker, so no host's credentials would do for it.
PLAIN_BUS = """
listen: "{listen}"
max_payload: 8MB
authorization {{ user: berth, password: "{password}", timeout: 30 }}
jetstream {{ store_dir: "." }}
"""


def find_workers(bin_dir):
    """Programs that are built with sanitizers lie deeper in the build directory than the others."""
    found = [path for above in bin_dir.parents if (path := above / "tests/scale/simulated-workers").exists()]
    assert found, "the simulated workers are not built: run `make setup-console-tests`"
    return found[0]


class SimulatedFleet:
    """`cleanup` is the ExitStack that ends it. Several that run at once each have a `number`."""

    def __init__(self, bin_dir, scratch, cleanup, hosts, sandboxes, number=0):
        bin_dir = Path(bin_dir).resolve()
        keeper = cleanup.enter_context(contextlib.closing(Keeper()))
        bus, password = f"127.0.0.1:{4222 + number}", secrets.token_hex(16)
        nats = NatsNode(keeper, scratch / "nats", PLAIN_BUS.format(listen=bus, password=password), number)
        listen = f"127.0.0.1:{7070 + number}"
        settings = {
            "bus": {"url": f"nats://{bus}", "password": password},
            "api": {"listen": listen},
            "broker": {"state_dir": scratch / "credbroker"},
        }
        names = ("credbroker", "scheduler", "api")
        self.daemons = [nats, *(Service(keeper, scratch / name, bin_dir / f"berth-{name}", settings) for name in names)]
        for daemon in self.daemons:
            daemon.start()
        self.url = f"http://{listen}"
        env = os.environ | {"BERTH_BUS_URL": f"nats://{bus}", "BERTH_BUS_PASSWORD": password}
        self.key = run_berth(bin_dir / "berth", ["api-key", "simulated"], env, check=True).stdout.strip()

        self.workers = subprocess.Popen(
            [find_workers(bin_dir), str(hosts), str(sandboxes)],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=keeper.group,
        )
        assert self.workers.stdout.readline()
        self.api = Api(self.url, self.key)
        self.api.create()
        os.write(self.workers.stdin.fileno(), b"\n")
        assert self.workers.stdout.readline()
