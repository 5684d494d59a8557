"""The rows for templates. A built template has no warm pool, so `base` is measured without one too."""

import contextlib
import tempfile
import time
from pathlib import Path

from client import elapsed_ms
from rows import in_turn, row
from table import Result, at_most

LARGE_MIB = 2048
SMALL = """\
FROM base
COPY app /srv/app
RUN python3 -m compileall -q /srv/app
ENV MODE=bench
CMD ["python3", "-m", "http.server", "8000"]
"""


@contextlib.contextmanager
def builder(rig, name, dockerfile, *options):
    """Gives a function that runs `berth template build`."""
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(dockerfile)
        Path(context, "app").mkdir()
        for number in range(50):
            Path(context, f"app/part{number}.py").write_text(f"NUMBER = {number}\n")
        yield lambda *more: rig.stack.cli("template", "build", name, context, *options, *more, check=True, timeout=1800)
    rig.stack.cli("template", "rm", name, check=True)


def create_ms(rig, template):
    """To the create's end, and to the first command's."""
    rig.settle()
    started = time.perf_counter()
    sandbox = rig.client.create({"template": template})
    created = time.perf_counter()
    rig.client.run(sandbox)
    ended = time.perf_counter()
    rig.client.operate("DELETE", sandbox)
    return (created - started) * 1000, (ended - started) * 1000


@row("large-template", warm_pool=0)
def large_template(rig):
    with builder(rig, "large", f"FROM base\nRUN dd if=/dev/zero of=/bulk bs=1M count={LARGE_MIB}\n") as build:
        build()
        # The server has closed the idle connection by now.
        rig.client.close()
        rig.client.connect()
        large, base = in_turn(rig.samples, lambda: create_ms(rig, "large"), lambda: create_ms(rig, "base"))
    for index, title in enumerate(("Create from 2 GiB", "The same, and a first command")):
        ours, theirs = ([times[index] for times in samples] for samples in (large, base))
        yield Result(title, "ms", ours, at_most(1.2), "From base, unpooled", theirs)


@row("rebuild")
def rebuild(rig):
    with builder(rig, "small", SMALL, "--ready-port", 8000) as build:
        cold, cached = in_turn(min(rig.samples, 2), lambda: elapsed_ms(build, "--no-cache"), lambda: elapsed_ms(build))
    yield Result("Rebuild an unchanged template", "ms", cached, at_most(0.1), "With --no-cache", cold)
