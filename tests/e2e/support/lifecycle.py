"""What the tests of the lifecycle, of restarts and of idleness share."""

import contextlib
import sqlite3

from harness import wait_until

# No pool, so that every VM on the host is a sandbox's.
SMALL_HOST = {"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256"}


class Witness:
    """A process in the guest that lives only as long as the guest's memory does, and uses no CPU."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.pid = sandbox.sh("setsid sleep 99999 >/dev/null 2>&1 & echo $!").strip()

    @property
    def is_alive(self):
        # After a boot grep may get that very process ID, and must not match itself.
        return self.sandbox.exec(["grep", "-q", "9999[9]", f"/proc/{self.pid}/cmdline"]).exit_code == 0


def await_state(sandbox, state):
    wait_until(lambda: sandbox.state == state, f"the state {state}")


def await_operation(api, accepted):
    def ended():
        operation = api.get(f"/v1/operations/{accepted['operation_id']}?wait=true", expect=200).json
        return operation["completed_at"] and operation

    return wait_until(ended, "the operation to end", timeout=120)


def failure(operation):
    assert operation["state"] == "failed", operation
    return operation["terminal_error_code"], operation["terminal_error"]["message"]


def sole_vm(stack):
    (vm,) = wait_until(lambda: len(vms := stack.footprint.vms()) == 1 and vms, "a single VM")
    return vm


def query_worker(stack, query, *args):
    """The first column of each row, from the worker's own database."""
    (path,) = stack.footprint.run_dir.glob("state/*/worker.db")
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return [row[0] for row in db.execute(query, args)]
