"""power_cut_host.py BIN_DIR PROMISES load|finish: what the outer VM does between two power cuts.

It checks the promises from before the last cut. Then it gets busy, or shuts down.
"""

import itertools
import json
import os
import sys
import termios
import threading
import time
import traceback
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / part) for part in ("e2e", "e2e/crash")]

from harness import Api, waiting
from harness.footprint import Footprint, find_run_dir
from harness.stack import run_berth
from promises import check_nothing_leaks, check_promises, get_busy
from rig import SETTINGS

DIR = Path("/scratch/berth")
CANARY = Path("/scratch/canary")
NESTED = {"BERTH_WORKER_DRIVER": "qemu-kvm", "BERTH_UP_TIMEOUT": "30m"}

console = threading.Lock()


def say(line):
    """Once this returns, the line has left the machine."""
    with console:
        print(line, flush=True)
        termios.tcdrain(sys.stdout)


def note(key, value):
    say(f"note {key} {json.dumps(value)}")


def berth(*args):
    program = Path(sys.argv[1]) / "berth"
    return run_berth(program, [*args, "--dir", DIR], os.environ | SETTINGS | NESTED, check=True, timeout=600).stdout


def give_up(failure):
    traceback.print_exception(failure)
    os._exit(1)


def dirty_the_cache():
    """Nothing syncs these writes. If all are found afterwards, the cut has lost nothing and proved nothing."""
    with CANARY.open("wb", buffering=0) as canary:
        for size in itertools.count(1):
            canary.write(b".")
            note("canary", size)
            if size == 1:
                say("busy")
            time.sleep(0.5)


def main():
    waiting.time_scale = 5
    # Otherwise `berth up` asks these tools for their mirrors, which takes minutes here.
    (DIR / "profiles").mkdir(parents=True, exist_ok=True)
    for tool in ("apt", "npm", "pip"):
        (DIR / f"profiles/{tool}.json").write_text('{"egress": {"default_action": "deny"}}')
    # On a starved machine, the first start's services give up before the bus has made all its buckets.
    is_first = not (DIR / "state").exists()
    waiting.wait_until(lambda: berth("up", "--port", "0"), "berth up", timeout=240 if is_first else 0)
    variables = dict(line.removeprefix("export ").split("=", 1) for line in berth("env").splitlines())
    api = Api(variables["BERTH_URL"], variables["BERTH_API_KEY"])
    say("up")
    if (promises := Path(sys.argv[2])).exists():
        pairs = (line.split(" ", 1) for line in promises.read_text().splitlines())
        notes = {key: json.loads(value) for key, value in pairs}
        assert not CANARY.exists() or CANARY.stat().st_size < notes["canary"], "the cut lost no unsynced write"
        check_promises(api, notes)
        check_nothing_leaks(api, Footprint(DIR, find_run_dir(DIR)))
        say(f"kept {len(notes)} promises")
    if sys.argv[3] == "load":
        get_busy(api, note, give_up)
        dirty_the_cache()
    else:
        berth("down")


if __name__ == "__main__":
    main()
