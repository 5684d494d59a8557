"""One fleet serves all the tests here. Every service reads the files in settings/."""

import os
from pathlib import Path

import pytest
from harness import servers
from harness.fleet import Fleet, read_settings

LOG_LINES_SHOWN = 20


@pytest.fixture(scope="session")
def whole_fleet(pytestconfig, internet):
    if not (servers.PROGRAMS / "weed").exists() and not os.environ.get("CI"):
        pytest.skip("a fleet needs SeaweedFS and Vault from conda-forge: install micromamba, and run `make setup`")
    settings = read_settings(sorted(Path(__file__).parent.glob("settings/*.ini")))
    fleet = pytestconfig.fleet = Fleet(pytestconfig.option.bin_dir, internet, settings)
    try:
        fleet.up()
    except BaseException:
        for title, text in log_ends(fleet):
            print(f"--- {title}\n{text}")
        fleet.close(check=False)
        raise
    yield fleet
    fleet.close()


@pytest.fixture
def fleet(whole_fleet):
    """After the test it is made whole again, and its sandboxes are deleted."""
    yield whole_fleet
    whole_fleet.restore()
    whole_fleet.clear()


def log_ends(fleet):
    return [(daemon.name, "\n".join(daemon.log.splitlines()[-LOG_LINES_SHOWN:])) for daemon in fleet.daemons]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (fleet := getattr(item.config, "fleet", None)) and fleet.scratch.exists():
        report.sections += log_ends(fleet)
    return report
