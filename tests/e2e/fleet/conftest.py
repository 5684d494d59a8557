"""One fleet serves all the tests here. Every service reads the files in settings/."""

import itertools
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import servers
from harness.fleet import Fleet, read_settings

LOG_LINES_SHOWN = 20


@pytest.fixture(scope="session")
def nats_server(pytestconfig):
    program = shutil.which(pytestconfig.option.nats_server)
    if not program and not os.environ.get("CI") and not shutil.which("micromamba"):
        pytest.skip("a fleet's nats-server is built with Go from conda-forge: install micromamba")
    assert program, f"there is no {pytestconfig.option.nats_server}: run `make setup-nats`"
    return Path(program).absolute()


@pytest.fixture(scope="session")
def whole_fleet(pytestconfig, internet, nats_server):
    if not (servers.PROGRAMS / "weed").exists() and not os.environ.get("CI"):
        pytest.skip("a fleet needs SeaweedFS and Vault from conda-forge: install micromamba, and run `make setup`")
    settings = read_settings(sorted(Path(__file__).parent.glob("settings/*.ini")))
    fleet = pytestconfig.fleet = Fleet(pytestconfig.option.bin_dir, internet, settings, nats_server)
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


def log_end(log):
    """Of a run of lines that differ only in their numbers, the last: a failing probe would push out its own cause."""
    runs = itertools.groupby(log.splitlines(), key=lambda line: re.sub(r"\d+", "", line))
    return "\n".join([list(run)[-1] for _, run in runs][-LOG_LINES_SHOWN:])


def log_ends(fleet):
    return [(daemon.name, log_end(daemon.log)) for daemon in fleet.daemons]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (fleet := getattr(item.config, "fleet", None)) and fleet.scratch.exists():
        report.sections += log_ends(fleet)
    return report
