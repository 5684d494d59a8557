"""Runs a soak, prints its report, and exits 1 if anything failed or leaked."""

import argparse
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Stack, network, waiting
from harness.internet import Internet

from . import lifecycle, report, verdict
from .run import SETTINGS, STRETCHES, Soak


def at_least(least):
    def count(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def parse_arguments():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--bin-dir", type=Path, required=True, help="where Berth's executables are")
    parser.add_argument("--out", type=Path, required=True, help="a directory for the readings and the services' logs")
    parser.add_argument("--lifecycles", type=at_least(STRETCHES), default=5000)
    parser.add_argument("--minutes", type=at_least(1), default=24 * 60, help="after which no lifecycle begins")
    parser.add_argument("--lanes", type=at_least(1), default=4, help="how many lifecycles run at once")
    parser.add_argument("--kill-every", type=at_least(1), default=20, help="lifecycles for each kill, on average")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time-scale", type=float, default=1.0, help="multiplies every deadline, for a slow host")
    return parser.parse_args()


def say(text):
    print(text, flush=True)


def main():
    options = parse_arguments()
    waiting.time_scale = options.time_scale
    options.out.mkdir(parents=True, exist_ok=True)
    network.isolate()
    with contextlib.ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="berth-soak-", dir="/var/tmp")))
        internet = cleanup.enter_context(contextlib.closing(Internet(scratch)))
        lifecycle.serve_site(internet)
        # A killed service is started from its file again, which a build meanwhile must not change.
        programs = shutil.copytree(options.bin_dir, scratch / "bin")
        patience = {"BERTH_WORKER_STEP_TIMEOUT": f"{waiting.scaled(120):.0f}s"}
        stack = Stack(programs, SETTINGS | internet.settings | patience)
        cleanup.callback(stack.close, check=False)
        stack.up()
        soak = Soak(stack, seed=options.seed, lanes=options.lanes, kill_every=options.kill_every, say=say)

        def save():
            (options.out / "readings.json").write_text(json.dumps(soak.record))
            shutil.copytree(stack.dir / "logs", options.out / "logs", dirs_exist_ok=True)

        try:
            soak.run(options.lifecycles, 60 * options.minutes, save)
        finally:
            save()
        stack.down()

    findings = soak.failures + verdict.leaks(soak.record)
    say(report.render(soak.record))
    say("\n".join(f"FAILED {finding}" for finding in findings) or "Nothing failed, and nothing leaked.")
    return 1 if findings else 0


sys.exit(main())
