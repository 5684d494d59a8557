"""Volumes that a full pool would not let go of."""

import contextlib

import pytest
from harness import Stack, wait_until
from rig import SETTINGS
from support.crash import NO_PROGRAMS, crash_dir, own_volumes, read_table

pytestmark = pytest.mark.long


def warnings(stack):
    return stack.log("berth-vmm-worker").count("no room to remove a volume")


@contextlib.contextmanager
def refusing_removals(stack):
    """Lasts until the worker has warned of a refusal."""
    marker, warned = stack.footprint.pool / "refusing", warnings(stack)
    marker.touch()
    try:
        yield
        wait_until(lambda: warnings(stack) > warned, "the operator to be told")
    finally:
        marker.unlink()


def test_a_volume_whose_removal_found_no_room_goes_later(rig):
    with rig.trial():
        before, warned = set(own_volumes(rig.stack.footprint.pool)), warnings(rig.stack)
        sandbox = rig.api.create()
        with refusing_removals(rig.stack):
            sandbox.delete()
            assert set(own_volumes(rig.stack.footprint.pool)) - before
        rig.check_books()
        assert warnings(rig.stack) == warned + 1


def test_both_volumes_of_an_evicted_template_go_later(pytestconfig):
    if not read_table(pytestconfig):
        pytest.skip(NO_PROGRAMS)
    with Stack(crash_dir(pytestconfig), SETTINGS | {"BERTH_WORKER_TEMPLATE_SIZES": "1"}) as stack:
        volumes = stack.footprint.pool / "volumes"
        before = set(volumes.iterdir())
        # The default size has the cache's one place for good.
        sandbox = stack.api.create(resources={"memory_mib": 192})
        with refusing_removals(stack):
            sandbox.delete()
            assert {path.name.partition("_")[0] for path in set(volumes.iterdir()) - before} >= {"template", "seed"}
        wait_until(lambda: set(volumes.iterdir()) == before, "the template's volumes to go", timeout=30)
