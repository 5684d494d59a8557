"""power_cut.py BIN_DIR CUTS: cuts the power of a busy host that many times. See docs/reliability.md.

The host is the outer VM, which runs power_cut_host.py. What its clients were promised comes out on its console, and so
outlasts it.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
# So that the cut falls on no particular step.
LATEST_CUT_S = 5


def run_host(bin_dir, state, *, ends_in_cut):
    command = [HERE / "outer-vm.sh", sys.executable, "-B", HERE / "power_cut_host.py", bin_dir, state / "promises"]
    with subprocess.Popen(
        [*command, "load" if ends_in_cut else "finish"],
        env=os.environ | {"OUTER_VM_STATE": str(state)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as machine:
        promises, cut = [], None
        for line in machine.stdout:
            if cut is None or line.startswith(("note ", "Traceback")):
                print(line, end="", flush=True)
            if line.startswith("note ") and line.endswith("\n"):
                promises.append(line.removeprefix("note "))
            elif line == "busy\n":
                qemu = int((state / "qemu.pid").read_text())
                cut = threading.Timer(random.uniform(0, LATEST_CUT_S), os.kill, (qemu, signal.SIGKILL))
                cut.start()
    if ends_in_cut and cut is None:
        sys.exit("the host failed before its power was cut")
    if not ends_in_cut and machine.returncode != 0:
        sys.exit("the host failed after its power was cut")
    (state / "promises").write_text("".join(promises))


def main():
    bin_dir, cuts = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory(prefix="berth-power-", dir="/var/tmp") as state:
        for number in range(cuts):
            run_host(bin_dir, Path(state), ends_in_cut=True)
            print(f"--- power cut {number + 1} of {cuts}", flush=True)
        run_host(bin_dir, Path(state), ends_in_cut=False)
    print(f"every promise was kept through {cuts} power cuts")


if __name__ == "__main__":
    main()
