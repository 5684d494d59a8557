"""Measures Berth beside its floors, and prints each figure with its target. See docs/benchmarks.md."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import crowd_rows  # noqa: F401  (it adds to ROWS)
import e2b_rows  # noqa: F401
import fairness_rows  # noqa: F401
import load_rows  # noqa: F401
import managed_rows  # noqa: F401
import network_rows  # noqa: F401
import scale_rows  # noqa: F401
import snapshot_rows  # noqa: F401
import template_rows  # noqa: F401
import upload_rows  # noqa: F401
from harness import Stack, network
from harness.internet import Internet
from rig import METRICS_ADDRESS, Rig
from rows import ROWS
from table import Result, describe_host, figure_of, print_heading, print_result


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default, or some of: {' '.join(ROWS)}")
    parser.add_argument("--bin-dir", required=True)
    parser.add_argument("--floor", required=True)
    parser.add_argument("--samples", type=int, default=10, help="of each slow figure; quick ones take more")
    parser.add_argument("--sandboxes", type=int, default=100, help="alive in the row crowd")
    parser.add_argument("--records", type=int, default=10_000, help="of stopped sandboxes in the row crowd")
    parser.add_argument(
        "--results", default=os.devnull, metavar="FILE", help="where to keep the figures, for report.py"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; the rows are {' '.join(ROWS)}")
    for name in ("samples", "sandboxes", "records"):
        if getattr(arguments, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if os.geteuid() != 0:
        parser.error("it needs root: run `make bench`")
    return arguments


def main():
    arguments = parse_arguments()
    network.isolate()
    started = time.monotonic()
    rows = sorted((ROWS[name] for name in arguments.rows or ROWS), key=lambda row: -row.warm_pool)
    # Forks and a large guest are promised far more memory than they touch.
    settings = {
        "BERTH_WORKER_WARM_POOL": str(rows[0].warm_pool),
        "BERTH_WORKER_MEMORY_MIB": "131072",
        "BERTH_METRICS_WORKER": METRICS_ADDRESS,
    }

    with (
        open(arguments.results, "w", buffering=1) as results,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Internet(Path(scratch))) as internet,
        Stack(arguments.bin_dir, internet.settings | settings) as stack,
    ):
        for number, row in enumerate(rows):
            if stack.settings["BERTH_WORKER_WARM_POOL"] != str(row.warm_pool):
                stack.down()
                stack.settings["BERTH_WORKER_WARM_POOL"] = str(row.warm_pool)
                stack.up()
            with Rig(stack, internet, arguments) as rig:
                if number == 0:
                    host = describe_host(rig.floor.manifest)
                    print_heading(host)
                    print(json.dumps({"host": host, "samples": arguments.samples}), file=results)
                for result in row.measure(rig):
                    print_result(result)
                    if isinstance(result, Result):
                        print(json.dumps({"row": row.name} | figure_of(result)), file=results)
    print(f"\nIt took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    sys.exit(main())
