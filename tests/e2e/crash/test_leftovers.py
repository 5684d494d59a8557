"""Volumes that a full pool would not let go of."""

import pytest
from harness import wait_until
from support.crash import own_volumes


@pytest.mark.long
def test_a_volume_whose_removal_found_no_room_goes_later(rig):
    pool = rig.stack.footprint.pool

    def warnings():
        return rig.stack.log("berth-vmm-worker").count("no room to remove a volume")

    with rig.trial():
        before, warned = set(own_volumes(pool)), warnings()
        sandbox = rig.api.create()
        (pool / "refusing").touch()
        try:
            sandbox.delete()
            wait_until(lambda: warnings() > warned, "the operator to be told")
            assert set(own_volumes(pool)) - before
        finally:
            (pool / "refusing").unlink()
        rig.check_books()
        assert warnings() == warned + 1
