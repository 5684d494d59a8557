"""A power cut without the outer VM: the host's disk is copied as it is at one instant, and all else is lost."""

import contextlib
import threading

import pytest
from disks import file_system, mount, run
from harness import Stack
from promises import check_nothing_leaks, check_promises, get_busy
from rig import SETTINGS


@pytest.mark.slow
def test_promises_outlast_all_that_was_not_on_the_disk(pytestconfig, tmp_path):
    """The disk is ext4, so the pool is in a loop file. It lies on a btrfs, whose clones are atomic."""
    notes, failures, noting = {}, [], threading.Lock()

    def note(key, value):
        with noting:
            notes[key] = value

    with contextlib.ExitStack() as cleanup:
        shelf = cleanup.enter_context(file_system(tmp_path / "shelf.img", "16G", "mkfs.btrfs", tmp_path / "shelf"))
        disk, copy = shelf / "disk", shelf / "copy"
        root = cleanup.enter_context(file_system(disk, "8G", "mkfs.ext4", tmp_path / "root"))
        stack = cleanup.enter_context(Stack(pytestconfig.option.bin_dir, SETTINGS, parent=root))
        get_busy(stack.api, note, failures.append)

        # No client starts anything unnoted meanwhile.
        with noting:
            promised = dict(notes)
            (root / "canary").write_text("unsynced")
            run("cp", "--reflink=always", disk, copy)
        assert failures == []
        stack.cli("down", "--force", "--dir", stack.dir, check=True)
        run("umount", root)
        mount(copy.replace(disk), root)
        assert not (root / "canary").exists() or not (root / "canary").read_text(), "no unsynced write was lost"

        # On another port, which the clients from before do not know.
        stack.up("--port", 0)
        check_promises(stack.api, promised)
        check_nothing_leaks(stack.api, stack.footprint)
