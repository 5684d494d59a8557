"""Measures Berth beside its floors, and prints each figure with its target. See docs/benchmarks.md."""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import e2b_rows  # noqa: F401  (it adds to ROWS)
import fairness_rows  # noqa: F401
import managed_rows  # noqa: F401
import network_rows  # noqa: F401
import scale_rows  # noqa: F401
import snapshot_rows  # noqa: F401
import template_rows  # noqa: F401
import upload_rows  # noqa: F401
from harness import Stack, network
from harness.internet import Internet
from rig import Rig
from rows import ROWS
from table import print_heading, print_result


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default, or some of: {' '.join(ROWS)}")
    parser.add_argument("--bin-dir", required=True)
    parser.add_argument("--floor", required=True)
    parser.add_argument("--samples", type=int, default=10, help="of each slow figure; quick ones take more")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; the rows are {' '.join(ROWS)}")
    if arguments.samples < 1:
        parser.error("--samples must be at least 1")
    if os.geteuid() != 0:
        parser.error("it needs root: run `make bench`")
    return arguments


def main():
    arguments = parse_arguments()
    network.isolate()
    started = time.monotonic()
    rows = sorted((ROWS[name] for name in arguments.rows or ROWS), key=lambda row: -row.warm_pool)
    # Forks and a large guest are promised far more memory than they touch.
    settings = {"BERTH_WORKER_WARM_POOL": str(rows[0].warm_pool), "BERTH_WORKER_MEMORY_MIB": "32768"}

    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Internet(Path(scratch))) as internet,
        Stack(arguments.bin_dir, internet.settings | settings) as stack,
    ):
        for number, row in enumerate(rows):
            if stack.settings["BERTH_WORKER_WARM_POOL"] != str(row.warm_pool):
                stack.down()
                stack.settings["BERTH_WORKER_WARM_POOL"] = str(row.warm_pool)
                stack.up()
            with Rig(stack, internet, arguments.floor, arguments.samples) as rig:
                if number == 0:
                    print_heading(rig.floor.manifest)
                for result in row.measure(rig):
                    print_result(result)
    print(f"\nIt took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    sys.exit(main())
