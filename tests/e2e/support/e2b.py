"""One way to drive both of E2B's Python SDKs, so that each test runs on each."""

import asyncio
import contextlib
import inspect
import threading

import e2b
from harness import scaled

PLAIN = (str, bytes, bytearray, int, float, dict, type(None))
DRIVEN = ("Sandbox", "Commands", "CommandHandle", "CommandInputHandle", "Filesystem", "Pty", "Git", "Secret")
DRIVEN += ("WatchHandle", "SandboxPaginator", "SnapshotPaginator", "SecretPaginator")


def kind_of(target):
    return (target if isinstance(target, type) else type(target)).__name__.removeprefix("Async")


class Sdk:
    """`Sandbox` and `Secret` stand for the SDK's classes. Every call blocks, and is noted in `called`."""

    def __init__(self, is_async):
        self.is_async = is_async
        self.called = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.Sandbox = Driven(self, e2b.AsyncSandbox if is_async else e2b.Sandbox)
        self.Secret = Driven(self, e2b.AsyncSecret if is_async else e2b.Secret)

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)

    def call(self, function, *args, **options):
        async def in_loop():
            result = function(*args, **options)
            return await result if inspect.isawaitable(result) else result

        if not self.is_async:
            return function(*args, **options)
        return asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result(scaled(300))

    def wrap(self, value):
        if isinstance(value, list):
            return [self.wrap(item) for item in value]
        return Driven(self, value) if not isinstance(value, PLAIN) and kind_of(value) in DRIVEN else value

    def never_called(self):
        """The public methods, of the classes that were used, that were not."""
        return {
            f"{kind_of(kind)}.{name}"
            for kind, names in self.called.items()
            for name in dir(kind)
            if not name.startswith("_") and callable(getattr(kind, name)) and name not in names
        }

    @contextlib.contextmanager
    def sandbox(self, *args, **options):
        sandbox = self.Sandbox.create(*args, **options)
        try:
            yield sandbox
        finally:
            sandbox.kill()

    def follow(self, open_stream, *args, **options):
        """Calls pty.create(), pty.connect() or commands.connect(). Gives the handle, and its output as it comes."""
        output = bytearray()

        def take(piece):
            output.extend(piece.encode() if isinstance(piece, str) else piece)

        if self.is_async:
            callback = "on_data" if open_stream.kind == "Pty" else "on_stdout"
            return open_stream(*args, **{callback: take}, **options), output
        handle = open_stream(*args, **options)

        def read():
            with contextlib.suppress(e2b.SandboxException):
                handle.wait(on_pty=take, on_stdout=take)

        threading.Thread(target=read, daemon=True).start()
        return handle, output

    def stream_input(self, module, pid, pieces):
        """`module` is a sandbox's commands or pty."""
        if not self.is_async:
            return module.stream_input(pid, iter(pieces))
        handle = module.stream_input(pid)
        for piece in pieces:
            handle.send(piece)
        return handle.close()

    def watch(self, files, path, **options):
        """Gives the handle, and a function that returns all the events so far."""
        events = []
        if self.is_async:
            return files.watch_dir(path, events.append, **options), lambda: events
        handle = files.watch_dir(path, **options)
        return handle, lambda: events.extend(handle.get_new_events()) or events

    def chunks(self, pieces):
        """What files.write() takes as a stream."""

        async def in_turn():
            for piece in pieces:
                yield piece

        return in_turn() if self.is_async else iter(pieces)

    def drain(self, stream):
        """What files.read(format="stream") gave, as bytes."""

        async def gather():
            return b"".join([piece async for piece in stream])

        return self.call(gather) if self.is_async else b"".join(stream)


class Driven:
    def __init__(self, sdk, target):
        self._sdk, self._target = sdk, target

    def __getattr__(self, name):
        sdk, target = self._sdk, self._target
        value = getattr(target, name)
        if not callable(value):
            return sdk.wrap(value)

        def call(*args, **options):
            sdk.called.setdefault(target if isinstance(target, type) else type(target), set()).add(name)
            return sdk.wrap(sdk.call(value, *args, **options))

        call.kind = kind_of(target)
        return call


def all_pages(paginator):
    pages = []
    while paginator.has_next:
        pages.append(paginator.next_items())
    return pages


def native_id(sandbox):
    digits = sandbox.sandbox_id
    return "sbx_" + "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
