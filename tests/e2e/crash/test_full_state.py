"""What clients get while the disk under the databases and the bus's store is full, and afterwards."""

import pytest
from disks import file_system
from harness import Stack, wait_until
from rig import SETTINGS, WORKER
from support.crash import filling

pytestmark = pytest.mark.slow


def test_changes_are_refused_and_commands_are_audited_later(two_disk_rig):
    rig, api = two_disk_rig, two_disk_rig.api
    with rig.trial():
        (subject,) = rig.take_subjects(1)
        changes = [
            ("/v1/sandboxes", {}),
            ("/v1/secrets", {"name": "late", "value": "x"}),
            (f"{subject.path}:pause", None),
        ]
        before = rig.stack.status()
        with filling(rig.stack.dir) as fill:
            for path, body in changes:
                fill()
                reply = api.post(path, body)
                assert reply.status in (412, 503) and "no space" in reply.json["message"], f"{path}: {reply!r}"
            subject.check_note()
            fill()
            assert subject.sh("echo in a full house") == "in a full house\n"

        assert rig.stack.status() == before, "a service has died"
        wait_until(lambda: rig.query("SELECT seq FROM audit_rows WHERE instr(json, 'a full house')"), "its record")
        assert rig.stack.cli("audit", "verify", subject.id, env={"BERTH_API_KEY": api.key}).returncode == 0
        api.post(*changes[1], expect=201)
        api.create().delete()
        subject.act("pause")
        rig.check(subject, "paused")


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_delete_works_when_the_pool_has_filled_the_databases_disk(pytestconfig, tmp_path, is_restarted):
    """On btrfs the pool is a directory beside them."""
    settings = SETTINGS | {"BERTH_WORKER_POOL_RESERVE_MIB": "256"}
    with (
        file_system(tmp_path / "disk.img", "4G", "mkfs.btrfs", tmp_path / "disk") as disk,
        Stack(pytestconfig.option.bin_dir, settings, parent=disk) as stack,
    ):
        sandbox = stack.api.create()
        sandbox.act("pause")
        with filling(disk) as fill:
            fill()
            fill()
            if is_restarted:
                stack.kill(WORKER)
                stack.wait_ready()
            sandbox.delete()
            assert stack.api.sandboxes() == []
