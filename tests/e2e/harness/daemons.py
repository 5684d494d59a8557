"""The processes of a fleet, which a test can kill, freeze and start again."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import urllib.request

from .waiting import scaled, wait_until


class Keeper:
    """A process group that is killed when the process that made it ends, even by SIGKILL."""

    def __init__(self):
        self._leader = subprocess.Popen(["sh", "-c", "read -r _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0)
        self.group = self._leader.pid

    def close(self):
        self._leader.stdin.close()
        self._leader.wait()


class Daemon:
    """A subclass says in is_ready() how to tell that it serves. `dir` is its own, and holds its log."""

    def __init__(self, keeper, directory, argv):
        self.name, self.dir, self.argv = directory.name, directory, argv
        self.env = {}
        self.is_paused = False
        self._keeper, self._process = keeper, None
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "log").touch()

    @property
    def pid(self):
        return self._process.pid

    @property
    def is_running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        return (self.dir / "log").read_text(errors="replace")

    def spawn(self, env=None):
        """Does not wait. `env` holds for this start alone."""
        assert not self.is_running, f"{self.name} runs already"
        self.env = dict(env or {})
        with (self.dir / "log").open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, self.argv)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env=self.environment() | self.env,
                process_group=self._keeper.group,
            )

    def environment(self):
        return dict(os.environ)

    def wait_ready(self):
        def has_settled():
            with contextlib.suppress(OSError):
                return not self.is_running or self.is_ready()

        wait_until(has_settled, f"{self.name} to be ready", timeout=300)
        assert self.is_running, f"{self.name} has ended: {self.log[-1000:]}"

    def start(self, env=None):
        self.spawn(env)
        self.wait_ready()

    def kill(self, signal_number=signal.SIGKILL):
        """Returns once it is gone. Nothing starts it again before the test has ended."""
        if self.is_running:
            self._process.send_signal(signal_number)
            self.resume()
            self._process.wait(scaled(60))

    def restart(self, env=None):
        self.kill()
        self.start(env)

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self):
        if self.is_paused:
            self._process.send_signal(signal.SIGCONT)
        self.is_paused = False


class Service(Daemon):
    """One of Berth's, started from an INI file. It says that it is ready as it would to systemd."""

    def __init__(self, keeper, directory, program, settings, *, user=None, wrapper=()):
        self.config = directory / "berth.ini"
        super().__init__(keeper, directory, [*wrapper, program, "--config", self.config])
        self.argv += ["--user", user] if user else []
        self.config.write_text(
            "".join(
                f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
                for section, keys in settings.items()
            )
        )
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind(str(directory / "notify"))
        self._has_said_ready = False

    def environment(self):
        return super().environment() | {"NOTIFY_SOCKET": str(self.dir / "notify")}

    def spawn(self, env=None):
        self.is_ready()
        self._has_said_ready = False
        super().spawn(env)

    def is_ready(self):
        with contextlib.suppress(BlockingIOError):
            self._has_said_ready |= self._notices.recv(64) == b"READY=1"
        return self._has_said_ready


class NatsNode(Daemon):
    """Number `index` on this machine. `settings` is the text of its configuration."""

    def __init__(self, keeper, directory, settings, index=0, program="nats-server"):
        super().__init__(keeper, directory, [program, "--config", directory / "nats.conf"])
        self._monitor = f"127.0.0.1:{8222 + index}"
        (directory / "nats.conf").write_text(f'http: "{self._monitor}"\n{settings}\n')

    def monitor(self, path):
        with urllib.request.urlopen(f"http://{self._monitor}{path}", timeout=scaled(30)) as reply:
            return json.load(reply)

    def is_ready(self):
        """Its replicas are current, too."""
        return self.monitor("/healthz")["status"] == "ok"

    def streams(self):
        """Its own replicas, by name."""
        accounts = self.monitor("/jsz?streams=true").get("account_details", [])
        return {stream["name"]: stream for account in accounts for stream in account.get("stream_detail", [])}

    def leader_name(self, bucket):
        """As far as this node knows. It may be None, or name a node that has died."""
        stream = self.streams().get(f"KV_{bucket}")
        return stream and stream["cluster"].get("leader")
