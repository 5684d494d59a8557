"""One host serves all the tests here. Its programs are those that `make crash-programs` links."""

import contextlib
import json
from pathlib import Path

import pytest
from harness import Stack
from points import Points
from rig import SETTINGS, Rig


@pytest.fixture(scope="session")
def rig(pytestconfig):
    bin_dir = Path(pytestconfig.option.bin_dir).resolve().parent / "crash"
    if not bin_dir.exists():
        pytest.skip("run `make crash-programs`")
    table = json.loads((bin_dir / "table.json").read_text())
    with contextlib.closing(Points(table)) as points, Stack(bin_dir, SETTINGS | points.settings) as stack:
        rig = Rig(stack, points)
        yield rig
        rig.drop_spares()
