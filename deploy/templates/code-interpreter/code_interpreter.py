#!/usr/bin/python3
"""Serves E2B's code interpreter SDK on port 49999. Each context is an IPython kernel."""

import contextlib
import importlib
import json
import os
import queue
import re
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

PORT = 49999
BODY_MAX_BYTES = 64 << 20
START_TIMEOUT_S = 300
KEEPALIVE_S = 5
POLL_S = 0.25
LANGUAGES = ("python", "bash")
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}
COLOURS = re.compile(r"\x1b\[[0-9;]*m")

# A kernel was started in the template, so each sandbox would otherwise draw the same random numbers.
RESEED = """
import random, sys
random.seed()
if "numpy.random" in sys.modules:
    sys.modules["numpy.random"].seed()
"""
SET_VARIABLES = """
import os
for name, value in {!r}.items():
    os.environ.pop(name, None) if value is None else os.environ.update({{name: value}})
"""

Line = dict[str, Any]


class RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def sandbox_variables() -> dict[str, str]:
    """Those of the sandbox that this now runs in, which need not be the one that started it."""
    with contextlib.suppress(FileNotFoundError):
        entries = Path("/run/sandbox.env").read_text().split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)
    return {}


def line_of(kind: str, content: dict[str, Any]) -> Line | None:
    """What the SDK is told of a kernel's message."""
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "error":
        traceback = COLOURS.sub("", "\n".join(content["traceback"]))
        return {"type": "error", "name": content["ename"], "value": content["evalue"], "traceback": traceback}
    if kind in ("execute_result", "display_data"):
        known = {FORMATS[name]: value for name, value in content["data"].items() if name in FORMATS}
        extra = {name: value for name, value in content["data"].items() if name not in FORMATS}
        return {"type": "result", "is_main_result": kind == "execute_result", "extra": extra} | known
    return None


class Nursery:
    """A process that has imported a kernel's modules and forks each kernel, which then starts ten times as fast.

    Make it before any thread.
    """

    def __init__(self) -> None:
        # No client of ours debugs, and ipykernel does without what it cannot import.
        sys.modules["debugpy"] = None  # type: ignore[assignment]
        self.kernelapp = importlib.import_module("ipykernel.kernelapp")
        importlib.import_module("ipykernel.debugger")
        del sys.modules["debugpy"]
        self.jupyter = importlib.import_module("jupyter_client")
        self.lock = threading.Lock()
        self.line, far_end = Pipe()
        if os.fork() == 0:
            self.line.close()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            while True:
                cwd, connection_file = far_end.recv()
                if (pid := os.fork()) == 0:
                    far_end.close()
                    self.become_kernel(cwd, connection_file)
                far_end.send(pid)

    def become_kernel(self, cwd: str, connection_file: str) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        os.chdir(cwd)
        options = [f"--IPKernelApp.parent_handle={os.getppid()}", "--HistoryManager.hist_file=:memory:"]
        self.kernelapp.launch_new_instance(["-f", connection_file, *options])
        sys.exit()

    def spawn(self, cwd: str, connection_file: str) -> int:
        with self.lock:
            self.line.send((cwd, connection_file))
            return int(self.line.recv())


class Kernel:
    def __init__(self, cwd: str) -> None:
        self.directory = tempfile.mkdtemp(prefix=".kernel-")
        connection_file, _ = nursery.jupyter.write_connection_file(
            f"{self.directory}/connection.json",
            transport="ipc",
            ip=f"{self.directory}/socket",
            key=uuid.uuid4().hex.encode(),
        )
        self.client = nursery.jupyter.BlockingKernelClient(connection_file=connection_file)
        self.client.load_connection_file()
        self.pid = nursery.spawn(cwd, connection_file)
        self.client.start_channels(stdin=False, hb=False, control=False)
        self.client.wait_for_ready(START_TIMEOUT_S)

    def is_alive(self) -> bool:
        return Path(f"/proc/{self.pid}").exists()

    def signal(self, number: int) -> None:
        """It reaches the programs that a cell has started, too."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.client.stop_channels()
        shutil.rmtree(self.directory, ignore_errors=True)


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        if not Path(cwd).is_dir():
            raise RefusalError(400, f"{cwd} is not a directory")
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.turn = threading.Lock()
        self.start()

    def start(self) -> None:
        self.kernel = Kernel(self.cwd)
        self.machine_id = ""
        self.variables: dict[str, str] = {}

    def describe(self) -> Line:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def prepare(self, variables: dict[str, str]) -> None:
        """Sends only what has changed since the last cell, so what a cell puts in os.environ stays."""
        machine_id = Path("/etc/machine-id").read_text()
        changes = {name: variables.get(name) for name, _ in variables.items() ^ self.variables.items()}
        code = (RESEED if machine_id != self.machine_id else "") + (SET_VARIABLES.format(changes) if changes else "")
        if code:
            self.kernel.client.execute(f"exec({code!r}, {{}})", silent=True, stop_on_error=False)
        self.machine_id, self.variables = machine_id, variables

    def execute(self, code: str, variables: dict[str, str], is_wanted: Callable[[], bool]) -> Iterator[Line | None]:
        """Gives None while nothing happens. Once nobody wants the answer, the code is interrupted."""
        if not self.kernel.is_alive():
            self.kernel.close()
            self.start()
        self.prepare(sandbox_variables() | variables)
        request = self.kernel.client.execute(
            f"%%bash\n{code}" if self.language == "bash" else code, allow_stdin=False, stop_on_error=False
        )
        has_begun = is_interrupted = False
        while True:
            if has_begun and not is_interrupted and not is_wanted():
                self.kernel.signal(signal.SIGINT)
                is_interrupted = True
            try:
                message = self.kernel.client.get_iopub_msg(timeout=POLL_S)
            except queue.Empty:
                if not self.kernel.is_alive():
                    value = "the kernel has ended, perhaps for lack of memory; the next cell starts a new one"
                    yield {"type": "error", "name": "KernelDied", "value": value, "traceback": ""}
                    return
                yield None
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            has_begun |= message["msg_type"] == "execute_input"
            yield line_of(message["msg_type"], message["content"])
        # All that the replies say has come as messages.
        while self.kernel.client.shell_channel.msg_ready():
            self.kernel.client.get_shell_msg()


class Contexts:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_id: dict[str, Context] = {}
        self.defaults: dict[str, str] = {}

    def add(self, language: str, cwd: str) -> Context:
        if language not in LANGUAGES:
            raise RefusalError(400, f"the language {language} is not supported: this template runs python and bash")
        context = Context(language, cwd)
        with self.lock:
            self.by_id[context.id] = context
        return context

    def find(self, context_id: str) -> Context:
        with self.lock:
            context = self.by_id.get(self.defaults.get(context_id, context_id))
        if not context:
            raise RefusalError(404, f"there is no context {context_id}")
        return context

    def default(self, language: str) -> Context:
        with self.lock:
            if self.defaults.get(language) not in self.by_id:
                self.defaults[language] = self.add(language, str(Path.cwd())).id
            return self.by_id[self.defaults[language]]


nursery = Nursery()
contexts = Contexts()


def text_field(body: dict[str, Any], name: str) -> str:
    if not isinstance(body.get(name) or "", str):
        raise RefusalError(400, f"{name} must be a string")
    return body.get(name) or ""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def read_bytes(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(min(int(self.headers.get("Content-Length", 0)), BODY_MAX_BYTES + 1))
        body = bytearray()
        while len(body) <= BODY_MAX_BYTES and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(min(size, BODY_MAX_BYTES + 1) + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def read_body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            text = self.read_bytes()
            if len(text) <= BODY_MAX_BYTES and isinstance(body := json.loads(text or b"{}"), dict):
                return body
        self.close_connection = True
        raise RefusalError(400, f"the body must be a JSON object of at most {BODY_MAX_BYTES} bytes")

    def reply(self, status: int, media_type: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def is_listening(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, select.POLLRDHUP)
        return not watch.poll(0)

    def send_chunk(self, data: bytes) -> None:
        # The kernel's messages are read to their end whether or not the client is still there.
        with contextlib.suppress(OSError):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def execute(self, body: dict[str, Any]) -> None:
        # A sandbox's ports may be public. Berth's proxy adds this for the holder of its token, and for nobody else.
        if "X-Berth-Owner" not in self.headers:
            raise RefusalError(401, "running code needs the sandbox's access token")
        code, context_id, language = (text_field(body, name) for name in ("code", "context_id", "language"))
        variables = body.get("env_vars") or {}
        if not isinstance(variables, dict) or not all(isinstance(value, str) for value in variables.values()):
            raise RefusalError(400, "env_vars must be an object of strings")
        context = contexts.find(context_id) if context_id else contexts.default(language or "python")
        with context.turn:
            contexts.find(context.id)
            if not self.is_listening():
                return
            self.send_response(200)
            self.send_header("Content-Type", "application/x-ndjson")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            sent_at = time.monotonic()
            for line in context.execute(code, variables, self.is_listening):
                if line or time.monotonic() - sent_at > KEEPALIVE_S:
                    self.send_chunk(json.dumps(line or {"type": "keepalive"}).encode() + b"\n")
                    sent_at = time.monotonic()
        self.send_chunk(b'{"type": "end_of_execution"}\n')
        self.send_chunk(b"")

    def route(self, body: dict[str, Any]) -> Any:
        match self.command, self.path.partition("?")[0].strip("/").split("/"):
            case "GET", ["health"]:
                return "OK"
            case "GET", ["contexts"]:
                return [context.describe() for context in list(contexts.by_id.values())]
            case "POST", ["contexts"]:
                cwd = text_field(body, "cwd") or str(Path.cwd())
                return contexts.add(text_field(body, "language") or "python", cwd).describe()
            case ("POST", ["contexts", context_id, "restart"]) | ("DELETE", ["contexts", context_id]):
                context = contexts.find(context_id)
                # Code that is running then gives up its turn.
                context.kernel.signal(signal.SIGKILL)
                with context.turn:
                    context.kernel.close()
                    if self.command == "POST":
                        context.start()
                    else:
                        contexts.by_id.pop(context.id, None)
                return None
        raise RefusalError(404, f"there is no route {self.command} {self.path}")

    def serve(self) -> None:
        try:
            body = self.read_body()
            if (self.command, self.path) == ("POST", "/execute"):
                self.execute(body)
            else:
                self.reply(200, "application/json", json.dumps(self.route(body)))
        except RefusalError as refusal:
            self.reply(refusal.status, "text/plain; charset=utf-8", str(refusal))

    do_GET = do_POST = do_DELETE = serve


class Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN


if __name__ == "__main__":
    # A first cell, so that the template's memory holds all that one needs.
    list(contexts.default("python").execute("", {}, lambda: True))
    Server(("127.0.0.1", PORT), Handler).serve_forever()
