"""The rows for the blob store, which is a directory here. An upload is that of a disk snapshot."""

import tempfile
from pathlib import Path

from client import elapsed_ms
from harness import Stack
from rows import in_turn, row
from support.api import add_tenant
from support.sealing import bring_key
from table import Result, at_most

BULK_MIB = 64
SCATTERED_PAGES = 1000
# Noise, which does not compress, is where sealing costs most.
FILL = f"dd if=/dev/urandom of=bulk bs=1M count={BULK_MIB} conv=notrunc,fsync"
SCATTER = f"""python3 -c '
import os, random
fd = os.open("bulk", os.O_WRONLY)
for page in random.sample(range({BULK_MIB} * 256), {SCATTERED_PAGES}):
    os.pwrite(fd, os.urandom(4096), page * 4096)
os.fsync(fd)'"""


def upload_ms(sandbox, script):
    sandbox.sh(script, timeout="5m")
    return elapsed_ms(lambda: sandbox.snapshot(snapshot_type="disk"))


def sent_kib(store, sandbox):
    def stored():
        return sum(path.stat().st_size for path in Path(store).rglob("*") if path.is_file())

    before = stored()
    upload_ms(sandbox, SCATTER)
    return (stored() - before) / 1024


@row("upload")
def upload(rig):
    count = min(rig.samples, 5)
    with (
        tempfile.TemporaryDirectory(dir=rig.stack.scratch) as store,
        Stack(rig.stack.bin_dir, {"BERTH_STORE_URL": store, "BERTH_WORKER_WARM_POOL": "0"}) as stack,
    ):
        keyed = add_tenant(stack)
        bring_key(keyed)
        with keyed.create() as sealed, stack.api.create() as clear:
            ours, theirs = in_turn(count, lambda: upload_ms(sealed, FILL), lambda: upload_ms(clear, FILL))
            yield Result(f"Sealed upload of {BULK_MIB} MiB", "ms", ours, at_most(1.3), "In the clear", theirs)
            sent = [sent_kib(store, sealed) for _ in range(count)]
            yield Result("Sent for scattered pages", "KiB", sent, at_most(2), "Written", [SCATTERED_PAGES * 4])
