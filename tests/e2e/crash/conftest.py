"""Two hosts serve all the tests here. Their programs are those that `make crash-programs` links."""

import contextlib

import pytest
from disks import file_system, run
from harness import Stack
from harness.points import Points
from rig import SETTINGS, Rig
from support.crash import NO_PROGRAMS, crash_dir, read_table


@contextlib.contextmanager
def host_with_points(config, parent=None, pool_image=None):
    table = read_table(config) or pytest.skip(NO_PROGRAMS)
    with contextlib.closing(Points(table)) as points:
        host = Stack(crash_dir(config), SETTINGS | points.settings, parent=parent)
        if pool_image:
            (host.dir / "state").mkdir(parents=True)
            (host.dir / "state/pool.img").symlink_to(pool_image)
        with host:
            rig = Rig(host, points)
            yield rig
            rig.drop_spares()


@pytest.fixture(scope="session")
def rig(pytestconfig):
    with host_with_points(pytestconfig) as rig:
        yield rig


@pytest.fixture(scope="session")
def two_disk_rig(pytestconfig, tmp_path_factory):
    """The databases, the bus's store and the logs have a disk of their own. On btrfs even an overwrite needs room."""
    scratch = tmp_path_factory.mktemp("two-disks")
    pool = scratch / "pool.img"
    run("truncate", f"--size={SETTINGS['BERTH_UP_POOL_MIB']}M", pool)
    run("mkfs.btrfs", "-q", "--mixed", pool)
    with (
        file_system(scratch / "state.img", "4G", "mkfs.btrfs", scratch / "state") as disk,
        host_with_points(pytestconfig, disk, pool) as rig,
    ):
        yield rig
    pool.unlink()
