"""Options and fixtures of the end-to-end tests. See docs/testing.md."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import ROOT, SERVICES, Stack, network, waiting
from harness.coverage import RouteCoverage
from harness.crashes import is_sanitized
from harness.internet import Internet

TEST_TIMEOUT_S = 600
LOG_LINES_SHOWN = 25

# Each has a make target that names it.
collect_ignore = ["fleet", "packages", "upgrade"]

open_stacks = []
was_interrupted = False


def pytest_addoption(parser):
    parser.addoption("--bin-dir", default=ROOT / "build/bin", help="where Berth's executables are")
    parser.addoption("--driver", help="the value of worker.driver for every stack")
    parser.addoption("--nats-server", default="/var/cache/berth/nats/nats-server", help="the program of a fleet's bus")
    parser.addoption("--time-scale", type=float, default=1.0, help="multiplies every deadline, for a slow host")


def pytest_configure(config):
    if config.option.help or config.option.collectonly:
        return
    if os.geteuid() != 0:
        raise pytest.UsageError("the end-to-end tests need root: run `make test-e2e`")
    network.isolate()
    # Under nohup, or in the background, these are ignored, and every program that a test starts would inherit that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.pluginmanager.register(RouteCoverage(config))
    waiting.time_scale = config.option.time_scale
    if config.option.driver:
        os.environ["BERTH_WORKER_DRIVER"] = config.option.driver


def pytest_collection_modifyitems(config, items):
    for item in items:
        if (plain := item.get_closest_marker("plain")) and is_sanitized(Path(config.option.bin_dir)):
            item.add_marker(pytest.mark.skip(**plain.kwargs))
        item.add_marker(pytest.mark.timeout(waiting.scaled(TEST_TIMEOUT_S)))


def pytest_keyboard_interrupt():
    global was_interrupted
    was_interrupted = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for stack in open_stacks:
            for name in ("supervisor", *SERVICES):
                if lines := stack.log(name).splitlines()[-LOG_LINES_SHOWN:]:
                    report.sections.append((f"{name} in {stack.scratch.name}", "\n".join(lines)))
    return report


@contextlib.contextmanager
def stack_maker(config):
    def close(stack):
        try:
            stack.close(check=not was_interrupted)
        finally:
            open_stacks.remove(stack)

    with contextlib.ExitStack() as cleanup:

        def make(env=None, *, up=True, **options):
            stack = Stack(config.option.bin_dir, env, **options)
            open_stacks.append(stack)
            cleanup.callback(close, stack)
            if up:
                stack.up()
            return stack

        yield make


@pytest.fixture(scope="session")
def driver():
    """The value of worker.driver that the stacks get."""
    return os.environ.get("BERTH_WORKER_DRIVER", "auto")


@pytest.fixture
def make_stack(pytestconfig):
    """Makes private stacks: make_stack(env={"BERTH_WORKER_WARM_POOL": "0"}, config="...", up=True)."""
    with stack_maker(pytestconfig) as make:
        yield make


@pytest.fixture(scope="module")
def make_module_stack(pytestconfig):
    """The same, for stacks that a file's tests share."""
    with stack_maker(pytestconfig) as make:
        yield make


@pytest.fixture(scope="session")
def stack(pytestconfig):
    """The stack that all tests share. A test that kills a service calls wait_ready() before it ends."""
    with stack_maker(pytestconfig) as make:
        yield make()


@pytest.fixture(scope="session")
def api(stack):
    return stack.api


@pytest.fixture
def make_sandbox(api):
    """Makes sandboxes that are deleted after the test: make_sandbox(resources={"memory_mib": 256})."""
    with contextlib.ExitStack() as cleanup:
        yield lambda **fields: cleanup.enter_context(api.create(**fields))


@pytest.fixture
def sandbox(make_sandbox):
    return make_sandbox()


@pytest.fixture(scope="module")
def shared_sandbox(api):
    """One sandbox for all of a file's tests."""
    with api.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def internet(tmp_path_factory):
    """The servers that sandboxes can be allowed to reach. Tests share it, so each file uses names of its own."""
    with contextlib.closing(Internet(tmp_path_factory.mktemp("internet"))) as internet:
        yield internet


@pytest.fixture(scope="session")
def net_stack(pytestconfig, internet):
    """A shared stack whose gateway resolves and trusts that internet."""
    with stack_maker(pytestconfig) as make:
        yield make(internet.settings | {"BERTH_WORKER_WARM_POOL": "0"})
