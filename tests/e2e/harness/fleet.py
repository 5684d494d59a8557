"""A pool of hosts on one machine, with a locked bus. Each part joins by invitation, into a directory of its own.

The run's own network namespace holds NATS, S3 and the APIs, schedulers and brokers. Each host is a namespace with two
links: one to the bridge on which those listen, and one that is routed to the run's internet.
"""

import configparser
import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from .api import Api
from .crashes import assert_no_crash
from .daemons import Keeper, NatsNode, Service
from .internet import DNS_ADDRESS, HOST_ADDRESS, run
from .janitor import Janitor
from .servers import S3, Vault
from .site import Site
from .stack import run_berth
from .waiting import wait_until

BRIDGE_ADDRESS = "203.0.113.1"
BUS_NODES = [f"{BRIDGE_ADDRESS}:{4222 + n}" for n in range(3)]
UPLINKS = "192.0.2"
HOST_NAMES = ("a", "b", "c")
PROGRAMS = {
    "api": "berth-api",
    "scheduler": "berth-scheduler",
    "broker": "berth-credbroker",
    "worker": "berth-vmm-worker",
    "gateway": "berth-gateway",
}


def merge(*layers):
    """Of settings: sections, and in them keys."""
    merged = {}
    for layer in layers:
        for section, keys in layer.items():
            merged.setdefault(section, {}).update(keys)
    return merged


def read_settings(paths):
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read(paths)
    return {section: dict(parser[section]) for section in parser.sections()}


class Host(Site):
    """A `worker` and a `gateway`, with the label host=NAME. The internet sees it as `outer_address`."""

    def __init__(self, fleet, name, number):
        super().__init__(fleet.berth, fleet.scratch / name)
        self.name = name
        self._connect(fleet.keeper, number)

        labels = f"host={name}, zone={'east' if number == 0 else 'west'}"
        own = merge(fleet.join(name), self.settings, {"worker": {"labels": labels}})
        here = {"wrapper": self.enter, "address": self.address}
        self.worker = fleet.service(f"worker-{name}", "worker", own, **here)
        self.gateway = fleet.service(f"gateway-{name}", "gateway", own, **here, user=self.uid_base + 1)

    def _connect(self, keeper, number):
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=keeper.group,
        )
        self._holder.stdout.readline()
        self.enter = ("nsenter", f"--net=/proc/{self._holder.pid}/ns/net")
        self.address = f"203.0.113.{10 + number}"
        router, self.outer_address = (f"{UPLINKS}.{4 * number + end}" for end in (1, 2))

        run(f"ip link add bus-{self.name} up master fleet type veth peer name bus netns {self._holder.pid}")
        run(f"ip link add uplink-{self.name} up type veth peer name uplink netns {self._holder.pid}")
        run(f"ip address add {router}/30 dev uplink-{self.name}")
        for command in (
            f"address add {self.address}/24 dev bus",
            f"address add {self.outer_address}/30 dev uplink",
            *(f"link set {link} up" for link in ("lo", "bus", "uplink")),
            f"route add 198.51.100.0/24 via {router}",
        ):
            run(f"{' '.join(self.enter)} ip {command}")

    def partition(self):
        """Silently drops all between the host and the bus and S3. It still reaches the internet."""
        run(f"ip link set bus-{self.name} nomaster")

    def heal(self):
        run(f"ip link set bus-{self.name} master fleet")

    def crash(self):
        """Its services and VMs end at once. Its disks stay."""
        self.worker.kill()
        self.gateway.kill()
        for vm in self.footprint.vms():
            with contextlib.suppress(ProcessLookupError):
                os.kill(vm.pid, signal.SIGKILL)

    def start(self):
        start_all([self.worker, self.gateway])

    def close(self):
        self._holder.communicate()
        super().close()


def start_all(daemons):
    for daemon in daemons:
        if not daemon.is_running:
            daemon.spawn()
    for daemon in daemons:
        daemon.wait_ready()


class Fleet:
    """Three `hosts`, by name, and three `nats` nodes; two each of `api_servers`, `schedulers` and `brokers`; `s3`.

    `apis` are clients of the two APIs, with the operator's key, and `api` is the first. Call up(), and close().
    """

    def __init__(self, bin_dir, internet, settings, nats_server):
        self.bin_dir = Path(bin_dir).resolve()
        self.berth = self.bin_dir / "berth"
        self.internet, self.settings, self._nats_server = internet, settings, nats_server
        self.scratch = Path(tempfile.mkdtemp(prefix="berth-fleet-", dir=os.environ.get("TMPDIR", "/var/tmp"))).resolve()
        self.scratch.chmod(0o755)
        self.pool_dir = self.scratch / "pool"
        self.daemons, self.nats, self.hosts, self.apis = [], [], {}, []
        self.keeper = Keeper()
        self._janitor = Janitor(self.berth, self.scratch, self.scratch)
        self._keys = []

    def _add(self, daemon):
        self.daemons.append(daemon)
        return daemon

    def manage(self, *args, **options):
        """Runs a verb that takes the pool's directory."""
        return self.cli(*args, "--pool", self.pool_dir, **{"check": True} | options)

    def join(self, machine, *options):
        """Returns the settings that the machine was given. The options are those of `berth pool invite`."""
        invitation = self.manage("pool", "invite", machine, *options).stdout
        self.cli("host", "join", "--root", self.scratch / machine, input=invitation, check=True)
        return read_settings([self.etc(machine) / "berth.ini"])

    @property
    def services(self):
        return [daemon for daemon in self.daemons if isinstance(daemon, Service)]

    def etc(self, machine):
        return self.scratch / machine / "etc/berth"

    def service(self, name, kind, settings, address=BRIDGE_ADDRESS, **options):
        """Its metrics are at its `probe_address`."""
        probe_address = f"{address}:{9700 + len(self.daemons)}"
        settings = merge(self.settings, {"metrics": {kind: probe_address}}, settings)
        service = Service(self.keeper, self.scratch / name, self.bin_dir / PROGRAMS[kind], settings, **options)
        service.kind, service.probe_address = kind, probe_address
        return self._add(service)

    def _control(self, role, number, settings=None):
        name = f"{role}-{number}"
        joined = self.join(name, "--role", role)
        return self.service(name, role, merge(joined, settings or {}), user=self.hosts["a"].uid_base + 2)

    def join_bus(self, number):
        self.join(f"nats-{number}", "--role", "bus", "--bus", BUS_NODES[number])

    def _lay_network(self):
        run("ip link add fleet up type bridge")
        run(f"ip address add {BRIDGE_ADDRESS}/24 dev fleet")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self.internet.run_inside(f"ip route add {UPLINKS}.0/24 via {HOST_ADDRESS}")

    def _broker(self, number):
        user = self.hosts["a"].uid_base + 2
        state_dir = self.scratch / f"broker-{number}/state"
        state_dir.mkdir(parents=True)
        os.chown(state_dir, user, user)
        return self._control("broker", number, {"broker": {"state_dir": state_dir}})

    def up(self):
        self._lay_network()
        self.manage("pool", "init", *(f"--bus={node}" for node in BUS_NODES))
        for n in range(len(BUS_NODES)):
            self.join_bus(n)
            joined = 'include "etc/berth/nats.conf"'
            node = NatsNode(self.keeper, self.scratch / f"nats-{n}", joined, n, self._nats_server)
            self.nats.append(self._add(node))
        self.s3 = self._add(S3(self.keeper, self.scratch / "s3", BRIDGE_ADDRESS))
        for daemon in self.daemons:
            daemon.spawn()

        shared = {
            "log": {"format": "json"},
            "store": {"url": self.s3.url, "access_key": self.s3.access_key, "secret_key": self.s3.secret_key},
            "gateway": {"resolver": DNS_ADDRESS, "upstream_ca": self.internet.ca},
        }
        self.settings = merge(shared, self.settings)
        for number, name in enumerate(HOST_NAMES):
            self.hosts[name] = Host(self, name, number)
        listeners = [f"127.0.0.1:{7070 + n}" for n in range(2)]
        self.brokers = [self._broker(n) for n in range(2)]
        self.schedulers = [self._control("scheduler", n) for n in range(2)]
        self.api_servers = [self._control("api", n, {"api": {"listen": listeners[n]}}) for n in range(2)]

        start_all(self.nats)
        start_all(self.daemons)
        key = self._new_key("default", "--operator")
        self.apis = [Api(f"http://{listener}", key) for listener in listeners]
        self.api = self.apis[0]
        self.await_hosts()

    @functools.cached_property
    def vault(self):
        """Started by its first use."""
        vault = self._add(Vault(self.keeper, self.scratch / "vault", self.internet))
        vault.start()
        return vault

    def _new_key(self, tenant, *options):
        key = self.manage("api-key", tenant, *options).stdout.strip()
        self._keys.append(key)
        return key

    def new_tenant(self):
        """A client of the first API. Api(fleet.apis[1].url, client.key) is one of the second."""
        return Api(self.api.url, self._new_key(f"tenant-{len(self._keys)}"))

    def cli(self, *args, api=None, env=None, **options):
        """Runs `berth` as a client of `api`, or of the first. The options are those of Stack.cli()."""
        api = api or next(iter(self.apis), None)
        access = {"BERTH_URL": api.url, "BERTH_API_KEY": api.key} if api else {}
        return run_berth(self.berth, args, os.environ | access | (env or {}), **options)

    def create(self, on=None, *, api=None, **fields):
        """A sandbox that starts on that host and is free to leave it."""
        return (api or self.api).create(**fields | ({"preferred_host": on} if on else {}))

    def host_of(self, sandbox):
        return self.hosts[sandbox.get()["host"]]

    def present_leader_of(self, bucket):
        """Every node is asked, since one that was restarted may lead a bucket and not say so."""
        running = [node for node in self.nats if node.is_running]
        named = {node.leader_name(bucket) for node in running}
        return next((node for node in running if node.name in named), None)

    def leader_of(self, bucket):
        return wait_until(lambda: self.present_leader_of(bucket), f"a leader of {bucket}")

    def restore(self):
        """Heals every partition, and has every process run with its usual settings."""
        for host in self.hosts.values():
            host.heal()
        for daemon in self.daemons:
            daemon.resume()
            if daemon.env:
                daemon.kill()
        start_all(self.daemons)
        self.await_hosts()

    def await_hosts(self):
        def are_ready():
            states = {host["name"]: host["state"] for host in self.api.pages("/v1/hosts")}
            assert all(states[name] == "ready" for name in self.hosts), states
            return True

        wait_until(are_ready, "every host to be ready")

    def clear(self):
        """Deletes every tenant's sandboxes."""
        for key in self._keys:
            for sandbox in Api(self.api.url, key).sandboxes():
                sandbox.delete()

    def close(self, *, check=True):
        """With `check`, no host may be left with a VM once the sandboxes are deleted."""
        try:
            if check and self.apis:
                self.restore()
                self.clear()
                for host in self.hosts.values():
                    wait_until(lambda host=host: not host.footprint.vms(), f"the VMs of host {host.name} to end")
        finally:
            for daemon in self.daemons:
                daemon.kill()
            self.keeper.close()
            logs = {daemon.name: daemon.log for daemon in self.daemons}
            for host in self.hosts.values():
                host.close()
            self._janitor.clean_now()
            assert_no_crash(**logs)
