"""What a row measures with: a client, the floor, and the host's own counters."""

import contextlib
import functools
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from client import Client, elapsed_ms
from harness import wait_until

# Just below the users of the first `berth up`.
FLOOR_UID = 1879048192 - 1
METRICS_ADDRESS = "127.0.0.1:9603"
# As many VMs as the worker restores at once for a fork.
CONCURRENCY = 2 * os.sysconf("SC_NPROCESSORS_ONLN")
QUIET_WINDOW_S = 0.06
QUIET_SHARE = 0.05


@functools.cache
def default_template(stack):
    """The names of its volumes, found before any row has made another."""
    volumes = stack.footprint.pool / "volumes"
    (image,), (disk,), (kernel,) = (list(volumes.glob(f"{kind}_*")) for kind in ("template", "seed", "kernel"))
    return image.name, disk.name, kernel.name


class Floor:
    """floor.c, on the stack's own template. Several that run at once each have a `number`."""

    def __init__(self, program, stack, number=0):
        self.program = program
        volumes = default_template(stack)
        image = stack.footprint.pool / "volumes" / volumes[0]
        self.manifest = json.loads((image / "manifest.json").read_text())
        settings = {
            "BERTH_WORKER_POOL_DIR": str(stack.footprint.pool),
            "BERTH_WORKER_STATE_DIR": str(stack.scratch),
            "BERTH_WORKER_CGROUP": f"floor-{number}-of-{stack.footprint.cgroup}",
            "BERTH_WORKER_UID_BASE": str(FLOOR_UID - number),
            "BERTH_WORKER_ALLOW_EMULATION": "yes",
            "BERTH_WORKER_ALLOW_UNFILTERED_VMM": "yes",
        }
        # In a session of its own, so that after Ctrl-C it lives to destroy its VM when its input ends.
        self.process = subprocess.Popen(
            [program, stack.scratch / f"floor-{number}", *volumes],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the floor failed at {words[0]}"
        return int(answer)

    def ms(self, *words):
        return self.ask(*words) / 1000

    def close(self):
        self.process.communicate(timeout=120)


def thread_files(pid, name):
    for path in Path(f"/proc/{pid}/task").glob(f"*/{name}"):
        with contextlib.suppress(OSError):
            yield path.read_text()


def cpu_s(pids):
    return sum(int(text.split()[0]) for pid in pids for text in thread_files(pid, "schedstat")) / 1e9


def wakeups(pids):
    lines = (line for pid in pids for text in thread_files(pid, "status") for line in text.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary_ctxt_switches"))


def pss_mib(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


class Rig:
    def __init__(self, stack, internet, options):
        self.stack = stack
        self.internet = internet
        self.options = options
        self.samples = options.samples
        self.warm_pool = int(stack.settings["BERTH_WORKER_WARM_POOL"])
        self.client = Client(stack)
        self.floor = Floor(options.floor, stack)

    def another_client(self):
        return contextlib.closing(type(self.client)(self.stack))

    def vmms(self):
        return {vm.pid for vm in self.stack.footprint.vms()}

    def services(self, prefix="berth-"):
        """The processes of the five services, or of the one with that name."""
        named = {entry["pid"] for name, entry in self.stack.status().items() if name.startswith(prefix)}
        children = {int(child) for pid in named for text in thread_files(pid, "children") for child in text.split()}
        return (named | children) - self.vmms()

    def pooled(self):
        with self.another_client() as client:
            variants = (
                variant for entry in client.call("GET", "/v1/templates")["data"] for variant in entry["variants"]
            )
        return sum(size["warm_count"] for variant in variants for size in variant["snapshots"])

    def settle(self, sandboxes=0, busy=()):
        """Waits until the pool is full beside that many sandboxes' VMs, and all but the `busy` VMMs are idle."""

        def is_quiet():
            if self.warm_pool and self.pooled() < self.warm_pool:
                return False
            vmms = self.vmms()
            before = cpu_s(vmms - set(busy))
            time.sleep(QUIET_WINDOW_S)
            is_idle = abs(cpu_s(vmms - set(busy)) - before) < QUIET_WINDOW_S * QUIET_SHARE
            return is_idle and len(vmms) == len(self.stack.footprint.namespaces()) == self.warm_pool + sandboxes

        wait_until(is_quiet, "the warm pool to fill and the VMs to go idle")

    @contextlib.contextmanager
    def sandbox(self, fields=None):
        """One that has run a command. Gives its path."""
        self.settle()
        path = self.client.create(fields)
        self.client.run(path)
        self.settle(1)
        yield path
        self.client.operate("DELETE", path)

    def floor_ms(self):
        """One sample of F."""
        took_ms = self.floor.ms("restore")
        self.floor.ask("destroy")
        return took_ms

    @contextlib.contextmanager
    def floors(self, count):
        """Gives a function that times that many F, CONCURRENCY at once."""

        def restore_all_ms():
            for floor in floors:
                floor.ask("slot")
            with ThreadPoolExecutor(CONCURRENCY) as threads:
                took_ms = elapsed_ms(lambda: list(threads.map(lambda floor: floor.ask("restore"), floors)))
            for floor in floors:
                floor.ask("destroy")
            return took_ms

        with contextlib.ExitStack() as cleanup:
            floors = [
                cleanup.enter_context(contextlib.closing(Floor(self.floor.program, self.stack, number)))
                for number in range(1, count + 1)
            ]
            yield restore_all_ms

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.floor.close()
