"""`make test-upgrade FROM=<commit>` runs these. See docs/reliability.md."""

import shutil
from pathlib import Path

import pytest
from estate import Estate, serve_site
from harness import scaled
from support.lifecycle import SMALL_HOST


def pytest_addoption(parser):
    parser.addoption("--earlier-bin-dir", type=Path, required=True, help="where the earlier build's executables are")


@pytest.fixture(scope="session")
def earlier(pytestconfig):
    return pytestconfig.option.earlier_bin_dir


@pytest.fixture(scope="session")
def today(pytestconfig):
    return Path(pytestconfig.option.bin_dir)


@pytest.fixture(scope="session")
def site(internet):
    return serve_site(internet)


@pytest.fixture
def estate(make_stack, internet, site, earlier):
    """On a stack that runs a copy of the earlier build, in which a test replaces programs."""
    settings = {"BERTH_WORKER_WARM_POOL": "1", "BERTH_WORKER_STEP_TIMEOUT": f"{scaled(120):.0f}s"}
    stack = make_stack(internet.settings | SMALL_HOST | settings, up=False)
    stack.bin_dir = shutil.copytree(earlier, stack.scratch / "bin")
    stack.berth = stack.bin_dir / "berth"
    stack.up()
    estate = Estate(stack, site)
    yield estate
    estate.remove()
