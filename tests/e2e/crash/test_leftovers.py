"""Volumes that a full pool would not let go of."""

import pytest
from support.crash import own_volumes


@pytest.mark.long
def test_a_volume_whose_removal_found_no_room_goes_later(rig):
    pool = rig.stack.footprint.pool

    with rig.trial():
        before = set(own_volumes(pool))
        sandbox = rig.api.create()
        (pool / "refusing").touch()
        try:
            sandbox.delete()
            assert set(own_volumes(pool)) - before
        finally:
            (pool / "refusing").unlink()
        rig.check_books()
