"""One `berth up`, in a directory of its own."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from .api import Api
from .crashes import assert_no_crash, is_sanitized
from .footprint import Footprint, find_run_dir, is_running
from .janitor import Janitor
from .waiting import scaled, wait_until

ROOT = Path(__file__).resolve().parents[3]
SERVICES = ("nats-server", "berth-credbroker", "berth-vmm-worker", "berth-gateway", "berth-scheduler", "berth-api")
DEFAULT_WARM_POOL = 2
SHARED_SUBVOLUMES = ("kernel_", "root_", "seed_", "template_")

# What a service may have opened for good on first use, and holds for each pooled VM.
DESCRIPTORS_SPARE = 8
DESCRIPTORS_PER_VM = 6


def run_berth(berth, args, env, *, input=None, check=False, timeout=300, text=None, **options):
    done = subprocess.run(
        [berth, *map(str, args)],
        **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
        env={name: value for name, value in env.items() if value is not None},
        capture_output=True,
        text=not isinstance(input, bytes) if text is None else text,
        timeout=scaled(timeout),
        **options,
    )
    if done.stderr:
        assert_no_crash(berth=os.fsdecode(done.stderr))
    assert not check or done.returncode == 0, f"berth {args} gave {done.returncode}: {done.stderr}"
    return done


class Stack:
    """`settings` are BERTH_<SECTION>_<KEY> variables, `config` is the text of berth.ini, and `name` is DIR's last part.
    DIR lies somewhere under `parent`.

    Call up(), and close() at the end; or use it as a context manager.
    """

    def __init__(self, bin_dir, settings=None, *, config=None, name="dir", parent=None):
        self.bin_dir = Path(bin_dir).resolve()
        self.berth = self.bin_dir / "berth"
        self.is_sanitized = is_sanitized(self.bin_dir)
        self.settings = dict(settings or {})
        # Not /tmp, which is often in memory.
        parent = parent or os.environ.get("TMPDIR", "/var/tmp")
        self.scratch = Path(tempfile.mkdtemp(prefix="berth-test-", dir=parent)).resolve()
        self.dir = self.scratch / name
        self._janitor = Janitor(self.berth, self.dir, self.scratch)
        self.url = self.key = self.api = self.footprint = None
        self._descriptors_at_start = {}
        if config is not None:
            self.dir.mkdir(parents=True)
            (self.dir / "berth.ini").write_bytes(config.encode() if isinstance(config, str) else config)

    @property
    def env(self):
        """The environment in which `berth` is a client of this stack."""
        own = ("BERTH_URL", "BERTH_API_KEY", "SUDO_UID")
        env = {name: value for name, value in os.environ.items() if name not in own}
        access = {"BERTH_URL": self.url, "BERTH_API_KEY": self.key} if self.url else {}
        return env | {"BERTH_DIR": str(self.dir), "PATH": f"{self.bin_dir}:{env['PATH']}"} | access

    def cli(self, *args, env=None, **options):
        """Runs `berth` and returns a CompletedProcess. Its output is text, unless `input` is bytes or `text` is false.

        A None in `env` unsets that variable.
        """
        return run_berth(self.berth, args, self.env | (env or {}), **options)

    def up(self, *args, env=None):
        """Keeps the port of an earlier up()."""
        port = () if self.url or "--port" in args else ("--port", 0)
        done = self.cli("up", "--dir", self.dir, *port, *args, env=self.settings | (env or {}), check=True, timeout=600)
        self.attach()
        return done

    def attach(self):
        """Learns about a stack that is up."""
        exports = self.cli("env", "--dir", self.dir, check=True).stdout
        variables = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
        self.url, self.key = variables["BERTH_URL"], variables["BERTH_API_KEY"]
        if not self.api or (self.api.url, self.api.key) != (self.url, self.key):
            self.api = Api(self.url, self.key)
        self.footprint = Footprint(self.dir, find_run_dir(self.dir))
        self._descriptors_at_start = self.descriptors()

    def down(self, *args):
        """Also checks that nothing is left."""
        supervisor = self._status()["supervisor_pid"]
        done = self.cli("down", "--dir", self.dir, *args, check=True, timeout=600)
        remains = self.footprint.remains() if self.footprint else None
        assert not remains, f"berth down left {remains}"
        assert not (supervisor and is_running(supervisor)), "berth down left the supervisor"
        return done

    @property
    def is_up(self):
        return find_run_dir(self.dir) is not None

    def _status(self):
        return json.loads(self.cli("status", "--json", "--dir", self.dir).stdout)

    def status(self):
        """Each service's entry in `berth status --json`, by name."""
        return {service["name"]: service for service in self._status()["services"]}

    def pid(self, service):
        """A name in SERVICES, or "supervisor"."""
        return self._status()["supervisor_pid"] if service == "supervisor" else self.status()[service]["pid"]

    def kill(self, service, signal_number=signal.SIGKILL):
        """Returns once the process is gone. The supervisor starts another: see wait_ready()."""
        pid = wait_until(lambda: self.pid(service), f"{service} to run")
        os.kill(pid, signal_number)
        wait_until(lambda: not is_running(pid), f"{service} to end")

    def wait_ready(self):
        def is_ready():
            return all(service["ready"] for service in self.status().values()) and self.api.get("/health", expect=200)

        wait_until(is_ready, "every service to be ready", timeout=120)

    def descriptors(self):
        """How many each of Berth's own services has open."""
        running = {
            name: entry["pid"] for name, entry in self.status().items() if entry["pid"] and name != "nats-server"
        }
        return {name: len(os.listdir(f"/proc/{pid}/fd")) for name, pid in running.items()}

    def log(self, service):
        path = self.dir / "logs" / f"{service}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def assert_no_leaks(self):
        """With no sandbox left, the stack may hold no more than its warm pool and its templates."""
        pooled = int((self.env | self.settings).get("BERTH_WORKER_WARM_POOL", DEFAULT_WARM_POOL))

        def is_clean():
            held = {
                "VMs": self.footprint.vms(),
                "proxies": self.footprint.proxies(),
                "namespaces": self.footprint.namespaces(),
                "cgroups": self.footprint.cgroups(),
                "subvolumes": [path for path in self.footprint.subvolumes() if not path.startswith(SHARED_SUBVOLUMES)],
            }
            leaked = {kind: items for kind, items in held.items() if len(items) > pooled}
            for name, count in self.descriptors().items():
                before = self._descriptors_at_start.get(name, count)
                per_vm = DESCRIPTORS_PER_VM if name == "berth-vmm-worker" else 0
                if count > before + DESCRIPTORS_SPARE + pooled * per_vm:
                    leaked[f"descriptors of {name}"] = f"{before} at the start, now {count}"
            assert not leaked, f"beside a pool of {pooled}: {leaked}"
            return True

        wait_until(is_clean, "the stack to give everything back", timeout=30)

    def close(self, *, check=True):
        """Removes the stack. With `check` it first deletes all that is in it, and looks for leaks and crashes."""
        try:
            if check and self.api and self.is_up:
                self.wait_ready()
                for sandbox in self.api.sandboxes():
                    sandbox.delete()
                for snapshot in self.api.pages("/v1/snapshots"):
                    self.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
                self.assert_no_leaks()
                self.down()
        finally:
            logs = {name: self.log(name) for name in ("supervisor", *SERVICES)}
            self._janitor.clean_now()
            assert_no_crash(**logs)

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, failure, *_):
        self.close(check=failure is None)
