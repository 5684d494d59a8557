"""One host serves all the tests here. Its programs are those that `make crash-programs` links."""

import contextlib

import pytest
from harness import Stack
from harness.points import Points
from rig import SETTINGS, Rig
from support.crash import NO_PROGRAMS, crash_dir, read_table


@pytest.fixture(scope="session")
def rig(pytestconfig):
    table = read_table(pytestconfig) or pytest.skip(NO_PROGRAMS)
    with (
        contextlib.closing(Points(table)) as points,
        Stack(crash_dir(pytestconfig), SETTINGS | points.settings) as host,
    ):
        rig = Rig(host, points)
        yield rig
        rig.drop_spares()
