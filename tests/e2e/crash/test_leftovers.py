"""Volumes that a full pool would not let go of."""

import os

import pytest
from harness.stack import SHARED_SUBVOLUMES


@pytest.mark.long
def test_a_volume_whose_removal_found_no_room_goes_later(rig):
    pool = rig.stack.footprint.pool

    def own_volumes():
        return {name for name in os.listdir(pool / "volumes") if not name.startswith(SHARED_SUBVOLUMES)}

    with rig.trial():
        before = own_volumes()
        sandbox = rig.api.create()
        (pool / "refusing").touch()
        try:
            sandbox.delete()
            assert own_volumes() - before
        finally:
            (pool / "refusing").unlink()
        rig.check_books()
