"""The rows of `make bench`. Each takes its samples and its baseline's in turn, so that both meet the same noise."""

import contextlib
import resource
import shutil
import subprocess
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from client import Terminal, elapsed_ms
from rig import cpu_s, pss_mib, wakeups
from table import NO_TARGET, Result, at_least, at_most, at_most_more, no_more_than, times_as_fast

MIB = 1 << 20
TRANSFER_MIB = 32
IDLE_SANDBOXES = 4
IDLE_STREAMS = 1000
# The longest period of anything that an idle service does.
IDLE_WINDOW_S = 60
# Between a person's keys, and as in bare.c.
SETTLE_S = 0.01

RANDOM_WRITER = """
import os, random
file = os.open("noise", os.O_WRONLY | os.O_CREAT)
while True:
    for _ in range(256):
        os.pwrite(file, b"x" * 4096, 4096 * random.randrange(65536))
    os.fsync(file)
"""

# One line, for the floor's input. It listens before it forks, so the port is open when the command ends.
SERVER = (
    "python3 -c \"import os, socket; s = socket.create_server(('127.0.0.1', 8000)); os.fork() and os._exit(0); "
    f"page = b'HTTP/1.1 200 OK\\r\\nContent-Length: {TRANSFER_MIB * MIB}\\r\\n\\r\\n' + bytes({TRANSFER_MIB * MIB}); "
    '[(c.recv(65536), c.sendall(page), c.close()) for c, _ in iter(s.accept, 0)]" >/dev/null 2>&1'
)


@dataclass
class Row:
    name: str
    measure: object
    warm_pool: int


ROWS = {}


def row(name, warm_pool=2):
    def register(measure):
        ROWS[name] = Row(name, measure, warm_pool)
        return measure

    return register


def in_turn(count, *measures):
    """A list of samples for each measure. The first round only warms up."""
    rounds = [[measure() for measure in measures] for _ in range(count + 1)]
    return zip(*rounds[1:], strict=True)


def create_and_run(rig, *company):
    """The times to the create's end and to the first command's. `company` is for Rig.settle()."""
    rig.settle(*company)
    started = time.perf_counter()
    sandbox = rig.client.create()
    created = time.perf_counter()
    rig.client.run(sandbox)
    ended = time.perf_counter()
    rig.client.operate("DELETE", sandbox)
    rig.settle(*company)
    return (created - started) * 1000, (ended - started) * 1000


def runsc_ms(rig):
    command = ["runsc", f"--root={rig.stack.scratch}/runsc", "--network=none", "do", "true"]
    return elapsed_ms(lambda: subprocess.run(command, check=True, capture_output=True, timeout=60))


@row("hit")
def hit(rig):
    times, floor = in_turn(rig.samples, lambda: create_and_run(rig), rig.floor_ms)
    created, ran = zip(*times, strict=True)
    yield Result("Pool hit: create alone", "ms", created, at_most(0.05), "F", floor)
    yield Result("Pool hit: create and command", "ms", ran, at_most(0.25), "F", floor)
    if not shutil.which("runsc"):
        yield "gVisor's runsc is not installed, so there is no comparison with it"
        return
    try:
        (gvisor,) = in_turn(rig.samples, lambda: runsc_ms(rig))
    except subprocess.CalledProcessError as failure:
        yield f"runsc does not run here: {failure.stderr.decode().strip()}"
    else:
        yield Result("Pool hit: create and command", "ms", ran, times_as_fast(3.1), "runsc do true", gvisor)


@row("miss", warm_pool=0)
def miss(rig):
    times, floor = in_turn(rig.samples, lambda: create_and_run(rig)[1], rig.floor_ms)
    yield Result("Pool miss: create and command", "ms", times, at_most(1.2), "F", floor)


def beside_writer(rig, title):
    with rig.sandbox() as writer:
        rig.client.call("POST", f"{writer}/commands", {"command": ["python3", "-c", RANDOM_WRITER], "start": True})
        while rig.client.call("POST", f"{writer}/exec", {"command": ["test", "-s", "noise"]})["exit_code"] != 0:
            assert rig.client.call("GET", f"{writer}/processes")["data"], "the writer has ended"
        busy = [max(rig.vmms(), key=lambda pid: cpu_s([pid]))]
        times, floor = in_turn(rig.samples // 2 + 1, lambda: create_and_run(rig, 1, busy)[1], rig.floor_ms)
    return Result(title, "ms", times, NO_TARGET, "F, beside them too", floor)


@row("busy-hit")
def busy_hit(rig):
    yield beside_writer(rig, "Pool hit beside random writes")


@row("busy-miss", warm_pool=0)
def busy_miss(rig):
    yield beside_writer(rig, "Pool miss beside random writes")


@row("command")
def command(rig):
    rig.floor.ask("restore")
    with rig.sandbox() as sandbox:
        ours, bare = in_turn(
            10 * rig.samples, lambda: elapsed_ms(rig.client.run, sandbox), lambda: rig.floor.ms("command")
        )
    yield Result("Command", "ms", ours, at_most(1.15), "bare channel", bare)


def compare_rates(rig, title, ours_ms, floor_verb):
    times = in_turn(rig.samples // 3 + 1, ours_ms, lambda: rig.floor.ms(floor_verb, TRANSFER_MIB * MIB))
    ours, bare = ([TRANSFER_MIB * 1000 / took_ms for took_ms in samples] for samples in times)
    return Result(title, "MiB/s", ours, at_least(0.7), "bare channel", bare)


@row("files")
def files(rig):
    rig.floor.ask("restore")
    content = bytes(TRANSFER_MIB * MIB)
    with rig.sandbox() as sandbox:
        path = f"{sandbox}/files/content?path=bench.bin"
        yield compare_rates(rig, "File upload", lambda: elapsed_ms(rig.client.upload, path, content), "upload")
        yield compare_rates(
            rig, "File download", lambda: elapsed_ms(rig.client.download, path, len(content)), "download"
        )


@row("port")
def port(rig):
    rig.floor.ask("restore")
    rig.floor.ask("shell", SERVER)
    with rig.sandbox() as sandbox:
        rig.client.run(sandbox, ["sh", "-c", SERVER])
        attach = rig.client.call("POST", f"{sandbox}/port-sessions", {"port": 8000, "protocol": "http"})["attach"]
        request = urlsplit(attach["url"]).path + "/", TRANSFER_MIB * MIB, attach["token"]
        yield compare_rates(rig, "Port", lambda: elapsed_ms(rig.client.download, *request), "fetch")


@row("echo")
def echo(rig):
    rig.floor.ask("restore")
    rig.floor.ask("terminal")
    with rig.sandbox() as sandbox:
        terminal = Terminal(rig.client, sandbox)

        def type_key():
            time.sleep(SETTLE_S)
            return terminal.echo_ms()

        with terminal.socket:
            ours, bare = in_turn(min(10 * rig.samples, 1000), type_key, lambda: rig.floor.ms("echo"))
    yield Result("Keystroke's echo", "ms", ours, at_most_more(1), "bare channel", bare)


def wake_ms(rig, sandbox, action, vm_count):
    """The command itself wakes the sandbox."""
    rig.client.operate("POST", f"{sandbox}:{action}")
    rig.settle(vm_count)
    return elapsed_ms(rig.client.run, sandbox)


@row("pause")
def pause(rig):
    def plain_ms():
        rig.settle(1)
        return elapsed_ms(rig.client.run, sandbox)

    with rig.sandbox() as sandbox:
        woken, plain = in_turn(2 * rig.samples, lambda: wake_ms(rig, sandbox, "pause", 1), plain_ms)
    yield Result("Wake from a pause and command", "ms", woken, at_most(1.3), "plain command", plain)


@row("suspend")
def suspend(rig):
    with rig.sandbox() as sandbox:
        woken, floor = in_turn(rig.samples, lambda: wake_ms(rig, sandbox, "suspend", 0), rig.floor_ms)
    yield Result("Wake from a suspend and command", "ms", woken, at_most(1.2), "F", floor)


@row("idle-sandbox", warm_pool=0)
def idle_sandbox(rig):
    """Each has run one command, and all are read at once, since they share pages."""
    rig.client.operate("DELETE", rig.client.create())
    rig.settle()
    services = rig.services()
    services_before = pss_mib(services)
    sandboxes = [rig.client.create() for _ in range(IDLE_SANDBOXES)]
    for sandbox in sandboxes:
        rig.client.run(sandbox)
    rig.floor.ask("restore")
    rig.settle(IDLE_SANDBOXES)

    share = (pss_mib(services) - services_before) / IDLE_SANDBOXES
    ours = [pss_mib([pid]) + share for pid in rig.vmms()]
    yield Result("Idle sandbox (PSS)", "MiB", ours, at_most_more(2), "bare VMM", [pss_mib([rig.floor.ask("pid")])])
    for sandbox in sandboxes:
        rig.client.operate("DELETE", sandbox)


@row("idle-services")
def idle_services(rig):
    rig.settle()
    services = rig.services()
    before = wakeups(services)
    time.sleep(IDLE_WINDOW_S)
    rate = max(0, wakeups(services) - before) / IDLE_WINDOW_S
    yield Result("Five services, idle (PSS)", "MiB", [pss_mib(services)], no_more_than(40))
    yield Result("Five services, idle", "wake-ups/s", [rate], no_more_than(1))


def open_stream(client, path):
    stream = client.dial()
    stream.sendall(client.head("GET", path))
    seen = b""
    while b"process_started" not in seen:
        data = stream.recv(4096)
        assert data and (seen or data.startswith(b"HTTP/1.1 200")), seen + data
        seen += data
    return stream


@row("idle-streams", warm_pool=0)
def idle_streams(rig):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with rig.sandbox() as sandbox, contextlib.ExitStack() as streams:
        services = rig.services()
        before = pss_mib(services)
        for number in range(IDLE_STREAMS):
            if number % 20 == 0:
                started = rig.client.call("POST", f"{sandbox}/commands", {"command": ["sleep", "600"], "start": True})
            streams.enter_context(open_stream(rig.client, f"{sandbox}/processes/{started['process_id']}/events"))
        rig.settle(1)
        yield Result(f"{IDLE_STREAMS:,} idle streams (PSS)", "MiB", [pss_mib(services) - before], no_more_than(64))
