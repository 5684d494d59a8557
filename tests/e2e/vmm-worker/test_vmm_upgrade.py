"""Saved memory outlives an upgrade of the VMM. Debian has one QEMU, so the older is a fake: it only says that it is."""

import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def fake_older_qemu(root):
    """A copy, in which the major version is 3. It finds its firmware and modules from where it lies."""
    (root / "bin").mkdir()
    for name in ("lib", "share"):
        (root / name).symlink_to(f"/usr/{name}")
    program = root / "bin/qemu-system-x86_64"
    real = Path(shutil.which(program.name)).read_bytes()
    program.write_bytes(re.sub(rb"(?<=QEMU emulator version )\d+", lambda major: b"3".zfill(len(major[0])), real))
    program.chmod(0o755)
    return program, re.search(rb"QEMU emulator version (\d+\.\d+)", program.read_bytes())[1].decode()


def test_an_older_vmm_wakes_what_it_saved_and_new_sandboxes_get_the_new_one(make_stack):
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_DRIVER": "qemu-tcg"}, up=False)
    stack.scratch.chmod(0o755)
    older, series = fake_older_qemu(stack.scratch)
    stack.up(env={"BERTH_WORKER_QEMU": str(older)})
    sandbox = stack.api.create()
    sandbox.sh("echo remembered > /dev/shm/note")
    sandbox.act("suspend")
    stack.down()

    stack.up()
    assert series in sandbox.act("wake", check=False)["terminal_error"]["message"]
    stack.down()

    kept = stack.dir / f"state/worker/vmms/qemu-{series}"
    kept.mkdir(parents=True)
    (kept / older.name).symlink_to(older)
    stack.up()
    assert sandbox.sh("cat /dev/shm/note") == "remembered\n"
    fresh = stack.api.create()
    fresh.act("suspend")
    stack.down()

    older.unlink()
    stack.up()
    fresh.act("wake")
