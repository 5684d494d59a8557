"""E2B's JavaScript SDK and its CLI, unchanged, and the programs in examples/."""

import json
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from harness import ROOT, scaled
from harness.e2b_clients import Node, client_env, missing_node

HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples"
PRINTED = {"hello.py": "3\n", "try_both.py": "plan A\nplan B\nplan\n", "stream.mjs": "step 1\nstep 2\nstep 3\n"}


@pytest.fixture
def node(stack, tmp_path):
    if reason := missing_node():
        pytest.skip(reason)
    return Node(stack, tmp_path)


@pytest.fixture
def made_by_cli(node):
    words = node.cli("sandbox", "create", "base", "--detach", "--timeout", 3600).stdout.split()
    (sandbox,) = {word for word in words if len(word) == 32}
    yield sandbox
    assert "has been killed" in node.cli("sandbox", "kill", sandbox).stdout


def test_the_javascript_sdk(node):
    report = node.run(HERE / "js/sdk.test.js", "--test-reporter=tap").stdout
    assert "# pass 10\n# fail 0\n" in report


def test_the_cli_runs_commands_and_shows_them_in_the_log(node, made_by_cli):
    done = node.cli("sandbox", "exec", "-u", "root", made_by_cli, "cat; id -u; exit 4", input="piped\n", check=False)
    assert (done.returncode, done.stdout) == (4, "piped\n0\n")
    assert made_by_cli in [item["sandboxId"] for item in json.loads(node.cli("sandbox", "list", "-f", "json").stdout)]
    log = [
        json.loads(line)
        for line in node.cli("sandbox", "logs", "--format", "json", made_by_cli).stdout.strip().splitlines()
    ]
    assert (log[0]["action"], log[-1]["command"][-1]) == ("create", "cat; id -u; exit 4")


@pytest.mark.slow
def test_the_cli_pauses_saves_and_opens_a_shell(node, made_by_cli):
    def state():
        return json.loads(node.cli("sandbox", "info", "-f", "json", made_by_cli).stdout)["state"]

    node.cli("sandbox", "pause", made_by_cli)
    assert state() == "paused"
    node.cli("sandbox", "resume", made_by_cli)
    assert json.loads(node.cli("sandbox", "metrics", "--format", "json", made_by_cli).stdout)["cpuCount"] == 1

    node.cli("sandbox", "snapshot", "create", "--name", "of-cli", made_by_cli)
    (snapshot,) = json.loads(node.cli("sandbox", "snapshot", "list", "--name", "of-cli", "-f", "json").stdout)
    node.cli("sandbox", "snapshot", "delete", snapshot["snapshotId"])

    program, *arguments = map(str, [*node.cli_command, "sandbox", "connect", made_by_cli])
    with pexpect.spawn(program, arguments, env=node.env, timeout=scaled(60)) as shell:
        shell.expect(r"\$ ")
        shell.sendline("echo $((6 * 7)); exit")
        shell.expect("42")
        shell.expect(pexpect.EOF)
    assert shell.exitstatus == 0 and state() == "running"


def test_every_example_is_run():
    assert {path.name for path in EXAMPLES.iterdir() if path.is_file()} == set(PRINTED)


@pytest.mark.parametrize("name", ["hello.py", "stream.mjs", pytest.param("try_both.py", marks=pytest.mark.slow)])
def test_an_example_prints_what_it_should(stack, request, name):
    if name.endswith(".mjs"):
        done = request.getfixturevalue("node").run(EXAMPLES / name)
    else:
        command = [sys.executable, "-B", EXAMPLES / name]
        done = subprocess.run(command, env=client_env(stack), capture_output=True, text=True, timeout=scaled(120))
    assert (done.returncode, done.stdout) == (0, PRINTED[name]), done.stderr
