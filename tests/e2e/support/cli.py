"""What the tests of the command line share."""

import contextlib
import fcntl
import json
import os
import subprocess
import termios
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import scaled
from harness.stack import run_berth
from pexpect.fdpexpect import fdspawn

SANDBOX_ID = "sbx_01900000-0000-7000-8000-000000000001"


class Terminal:
    """We keep its other end too, to see what state `berth` leaves it in."""

    def __init__(self, argv, env, *, cwd=None, term="xterm"):
        master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (30, 100))
        self.settings = termios.tcgetattr(self.slave)
        self.screen = fdspawn(master, timeout=scaled(60))
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env | {"TERM": term},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def type(self, keys, *, until):
        self.screen.send(keys)
        self.screen.expect(until)

    def finish(self, code=0):
        """Returns all that the program wrote."""
        os.close(self.slave)
        self.slave = None
        written = self.screen.read()
        assert self.process.wait(scaled(60)) == code, written
        return written.decode()

    @property
    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.settings

    def assert_ends(self, code):
        assert self.process.wait(scaled(60)) == code
        assert self.is_restored

    def close(self):
        self.process.kill()
        self.process.wait()
        self.screen.close()
        if self.slave is not None:
            os.close(self.slave)


class FakeApi(ThreadingHTTPServer):
    """A fake, for what the real API would refuse to hold, or does too quickly to be watched.

    `answer(method, path)` gives a status, and a JSON value or a list of a stream's events.
    """

    daemon_threads = True

    def __init__(self, bin_dir, answer):
        super().__init__(("127.0.0.1", 0), FakeHandler)
        self.answer = answer
        self.berth = Path(bin_dir).resolve() / "berth"
        access = {"BERTH_URL": f"http://127.0.0.1:{self.server_port}", "BERTH_API_KEY": "fake"}
        self.env = os.environ | access | {"PATH": f"{self.berth.parent}:{os.environ['PATH']}", "NO_COLOR": ""}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def cli(self, *args, **options):
        return run_berth(self.berth, args, self.env, **options)

    def terminal(self, *args, env=None, **options):
        return contextlib.closing(Terminal([self.berth, *args], self.env | (env or {}), **options))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class FakeHandler(BaseHTTPRequestHandler):
    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, value = self.server.answer(self.command, self.path)
        body = "".join(value) if isinstance(value, list) else json.dumps(value)
        self.send_response(status)
        self.send_header("Content-Length", len(body.encode()))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body.encode())

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


def page_of(*items):
    return 200, {"data": items}


def event_of(value, number=None):
    return (f"id: {number}\n" if number else "") + f"data: {json.dumps(value)}\n\n"
