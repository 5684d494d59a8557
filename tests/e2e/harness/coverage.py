"""Fails a complete run in which some described route never gave a successful reply."""

import pytest

from . import contract


class RouteCoverage:
    def __init__(self, config):
        self.config = config

    def _is_complete(self):
        options = self.config.option
        names_tests = self.config.args_source == pytest.Config.ArgsSource.ARGS
        has_usual_marks = options.markexpr in ("", "not slow and not long")
        return has_usual_marks and not (names_tests or options.keyword or options.deselect)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        served, exercised = getattr(node, "workeroutput", {}).get("routes", ((), ()))
        contract.served.update(served)
        contract.exercised.update(exercised)

    def pytest_sessionfinish(self, session, exitstatus):
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["routes"] = (contract.served, contract.exercised)
        elif exitstatus == pytest.ExitCode.OK and self._is_complete():
            terminal = self.config.get_terminal_writer()
            missed = sorted(contract.served - contract.exercised)
            terminal.line(f"\n{len(contract.exercised)} of {len(contract.served)} routes have worked")
            for method, template in missed:
                terminal.line(f"FAILED: no test got a successful reply from {method} {template}", red=True)
            if missed or not contract.served:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
