"""What a stack holds, as the kernel, its databases and its bus tell it. A reading is plain JSON."""

import asyncio
import contextlib
import os
import re
import sqlite3
import subprocess
import time
import urllib.request
from pathlib import Path

from harness import scaled
from harness.bus import bus_client
from support.lifecycle import query_worker

METRICS_PORTS = {"api": 9101, "scheduler": 9102, "broker": 9103, "worker": 9104, "gateway": 9105}
METRICS_SETTINGS = {f"BERTH_METRICS_{name.upper()}": f"127.0.0.1:{port}" for name, port in METRICS_PORTS.items()}
SECTIONS = {
    "berth-api": "api",
    "berth-scheduler": "scheduler",
    "berth-credbroker": "broker",
    "berth-vmm-worker": "worker",
    "berth-gateway": "gateway",
}


def heap_bytes(section):
    with urllib.request.urlopen(f"http://127.0.0.1:{METRICS_PORTS[section]}/metrics", timeout=scaled(30)) as reply:
        return int(re.search(rb"^berth_heap_bytes (\d+)$", reply.read(), re.MULTILINE)[1])


def read_process(pid, section=None):
    proc = Path(f"/proc/{pid}")
    status = dict(line.split(":\t", 1) for line in (proc / "status").read_text().splitlines() if ":\t" in line)
    found = {
        "pid": pid,
        "descriptors": len(os.listdir(proc / "fd")),
        "threads": int(status["Threads"]),
        "mappings": len((proc / "maps").read_text().splitlines()),
        "resident": sum(int(status[name].split()[0]) for name in ("RssAnon", "VmSwap")) * 1024,
    }
    return found | ({"heap": heap_bytes(section)} if section else {})


def read_processes(stack):
    pids = {name: entry["pid"] for name, entry in stack.status().items()} | {"supervisor": stack.pid("supervisor")}
    # The supervisor's child is the gateway's root part, and that one's child serves the metrics.
    root = pids["berth-gateway"]
    (control,) = (p.pid for p in stack.footprint.processes() if p.name == "berth-gateway" and p.pid != root)
    pids |= {"berth-gateway": control, "berth-gateway (root)": root}
    found = {name: read_process(pid, SECTIONS.get(name)) for name, pid in pids.items()}
    (found["berth-vmm-worker"]["database"],) = query_worker(
        stack, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    return found


def files_under(top, but=None):
    """Not those of other file systems. Some go while this looks."""
    for directory, subdirectories, names in os.walk(top):
        paths = [Path(directory, name) for name in subdirectories]
        subdirectories[:] = [path.name for path in paths if path != but and not os.path.ismount(path)]
        for name in names + subdirectories:
            with contextlib.suppress(FileNotFoundError):
                yield Path(directory, name).lstat()


def read_objects(stack):
    """Counts of what each sandbox has while it lives."""
    footprint = stack.footprint
    return {
        "sandboxes": len(stack.api.pages("/v1/sandboxes")),
        "snapshots": len(stack.api.pages("/v1/snapshots")),
        "processes": len(footprint.processes()),
        "mounts": len(footprint.mounts()),
        "cgroups": len(footprint.cgroups()),
        "subvolumes": len(footprint.subvolumes()),
        # The bus has a few files for each block of the records that it keeps, and is judged by their size.
        "files in the run directory": len(list(files_under(footprint.run_dir, but=footprint.run_dir / "state/nats"))),
        "files of the worker": len(list(files_under(stack.dir / "state/worker"))),
    }


def read_rows(stack):
    rows = {}
    for path in sorted(stack.dir.glob("state/*/*.db")):
        with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                (rows[f"{path.stem}.{table}"],) = db.execute(f'SELECT count(*) FROM "{table}"').fetchone()
    return rows


def read_disk(stack):
    pool = stack.footprint.pool
    # Deleted subvolumes give their space back in the background.
    for command in (("filesystem", "sync"), ("subvolume", "sync"), ("filesystem", "sync")):
        subprocess.run(["btrfs", *command, pool], check=True, capture_output=True, timeout=scaled(300))
    sizes = subprocess.run(["btrfs", "filesystem", "df", "--raw", pool], check=True, capture_output=True, text=True)
    used = {"pool": sum(map(int, re.findall(r"^(?:Data|Metadata).* used=(\d+)", sizes.stdout, re.MULTILINE)))}
    for name in ("state/worker", "state/broker", "state/nats", "logs"):
        used[name.removeprefix("state/")] = sum(each.st_blocks for each in files_under(stack.dir / name)) * 512
    return used


async def read_stream(jetstream, info):
    found = {"bytes": info.state.bytes, "life_s": info.config.max_age, "consumers": info.state.consumer_count}
    if info.config.max_age:
        return found | {"values": info.state.messages}
    values, markers = [], []
    if info.state.messages:
        subscription = await jetstream.subscribe(info.config.subjects[0], ordered_consumer=True, headers_only=True)
        pending = True
        while pending:
            message = await subscription.next_msg(scaled(30))
            kind = markers if "KV-Operation" in message.headers else values
            kind.append(time.time() - message.metadata.timestamp.timestamp())
            pending = message.metadata.num_pending
        await subscription.unsubscribe()
    return found | {"values": len(values), "markers": len(markers), "ages_s": [sorted(values), sorted(markers)]}


async def read_bus(stack):
    async with bus_client(stack) as client:
        jetstream = client.jetstream(timeout=scaled(30))
        streams = await jetstream.streams_info()
        return {info.config.name.removeprefix("KV_"): await read_stream(jetstream, info) for info in streams}


def read(stack):
    return {
        "objects": read_objects(stack),
        "rows": read_rows(stack),
        "disk": read_disk(stack),
        "processes": read_processes(stack),
        "buckets": asyncio.run(read_bus(stack)),
    }
