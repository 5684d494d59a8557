"""E2B's own clients, pointed at a stack and at nothing else."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

from .waiting import scaled

NODE_DIR = Path("/var/cache/berth/node")


def client_env(stack):
    """This process's environment after `eval "$(berth env)"`, with no other setting of E2B's left in it."""
    exports = stack.cli("env", "--dir", stack.dir, check=True).stdout
    variables = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
    assert variables["E2B_API_URL"] == variables["E2B_SANDBOX_URL"] == stack.url
    kept = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    # The API would otherwise seem to leak the connections that the Python SDK keeps.
    own = {"E2B_VOLUME_API_URL": stack.url, "NO_UPDATE_NOTIFIER": "1", "E2B_MAX_KEEPALIVE_CONNECTIONS": "2"}
    return kept | own | {name: value for name, value in variables.items() if name.startswith("E2B_")}


@contextlib.contextmanager
def pointed_at(stack):
    """Meanwhile the Python SDK, in this process, talks to the stack."""
    with mock.patch.dict(os.environ, client_env(stack), clear=True):
        yield


def missing_node():
    """Why there is no Node, or None. In CI that is a failure, not a reason to skip."""
    if (NODE_DIR / "installed").exists():
        return None
    assert not os.environ.get("CI"), "`make setup` has not installed Node"
    return "Node 22 is not installed: `make setup` takes it from conda-forge, and needs micromamba for that"


class Node:
    """Runs programs that import the JavaScript SDK, and E2B's CLI. `home` is an empty directory."""

    def __init__(self, stack, home):
        self.home = home
        self.program = NODE_DIR / "runtime/bin/node"
        self.cli_command = [self.program, NODE_DIR / "node_modules/@e2b/cli/dist/index.js"]
        self.env = client_env(stack) | {"HOME": str(home), "NO_COLOR": "1"}
        (home / "node_modules").symlink_to(NODE_DIR / "node_modules")

    def _run(self, command, input=None, check=True):
        done = subprocess.run(
            [*map(str, command)],
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
            cwd=self.home,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=scaled(300),
        )
        assert not check or done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def run(self, script, *options):
        """A copy runs, since Node looks for packages beside the script."""
        return self._run([self.program, *options, shutil.copy(script, self.home)])

    def cli(self, *args, **options):
        return self._run([*self.cli_command, *args], **options)
