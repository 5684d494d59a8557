"""The verbs that manage sandboxes, and what the CLI says when it cannot."""

import json
import re
import socket
import subprocess

import pytest

ODD_NAME = "a b&c=\x1b[2J\n%s/é"


@pytest.fixture(scope="module")
def odd(stack):
    made = stack.cli("create", "--name", ODD_NAME, "-m", "256m", "-l", "team=a&b", "-e", "A=1", check=True)
    yield made.stdout.removesuffix("\n")
    stack.cli("rm", ODD_NAME, check=True)


@pytest.fixture
def dead_address():
    """A loopback port of ours that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_create_prints_only_the_id_and_passes_its_options(stack, odd):
    assert re.fullmatch(r"sbx_[0-9a-f-]{36}", odd)
    sandbox = json.loads(stack.cli("inspect", odd, check=True).stdout)
    assert (sandbox["name"], sandbox["metadata"]) == (ODD_NAME, {"team": "a&b"})
    assert sandbox["resources"]["memory_mib"] == 256
    assert stack.cli("exec", odd, "printenv", "A").stdout == "1\n"


def test_lists_keep_text_as_text(stack, odd):
    header, row = stack.cli("ls", "--label", "team=a&b", check=True).stdout.splitlines()
    assert re.split(r"   +", row)[:6] == [odd, r"a b&c=\x1b[2J\x0a%s/é", "running", "base", "1", "256 MiB"]
    assert row.index("running") == header.index("STATE")
    assert [sandbox["id"] for sandbox in json.loads(stack.cli("ls", "--json", "--name", ODD_NAME).stdout)] == [odd]
    assert stack.cli("ls", "-q", "--label", "team=a", check=True).stdout == ""


def test_a_sandbox_is_found_by_name_or_by_a_unique_part_of_its_id(stack, odd, sandbox):
    for text in (ODD_NAME, odd[-10:], odd[4:], odd[:-2]):
        assert json.loads(stack.cli("inspect", text, check=True).stdout)["id"] == odd

    ambiguous = stack.cli("rm", "sbx_0")
    assert ambiguous.returncode == 1
    assert "ambiguous" in ambiguous.stderr and odd in ambiguous.stderr and sandbox.id in ambiguous.stderr
    assert "empty" in stack.cli("rm", "").stderr
    assert "in use" in stack.cli("create", "--name", ODD_NAME).stderr


def test_the_lifecycle_verbs(stack, odd):
    def state_after(verb):
        assert stack.cli(verb, odd, check=True).stdout == f"{odd}\n"
        return json.loads(stack.cli("inspect", odd).stdout)["state"]

    verbs = ("pause", "wake", "suspend", "wake", "stop")
    assert [state_after(verb) for verb in verbs] == ["paused", "running", "suspended", "running", "stopped"]
    stopped = stack.cli("exec", odd, "true")
    assert stopped.returncode == 125
    assert "`berth start`" in stopped.stderr
    assert state_after("start") == "running"


def test_a_failure_does_not_stop_the_other_operands(stack, sandbox):
    done = stack.cli("kill", "--json", "absent", sandbox.id)
    assert done.returncode == 1
    assert 'no sandbox has the name or ID "absent"' in done.stderr
    assert json.loads(done.stdout)["state"] == "succeeded"
    assert sandbox.state == "stopped"
    assert stack.cli("rm", "-f", "absent", sandbox.id).returncode == 0
    assert stack.cli("inspect", sandbox.id).returncode == 1


def test_stats(stack, odd):
    (row,) = json.loads(stack.cli("stats", "--json", odd, check=True).stdout)
    assert row["sandbox_id"] == odd
    assert 0 < row["memory_current"] <= row["memory_max"]
    assert odd in stack.cli("stats", check=True).stdout


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (("frobnicate",), 2, "unknown command"),
        (("ls", "--nope"), 2, "unknown option --nope"),
        (("run", "--allow", "https://a.test", "true"), 125, "--allow takes a host"),
        (("secret",), 2, "berth secret set"),
        (("run", "--template", "absent", "true"), 125, "absent"),
        (("run", "-dt", "true"), 125, "--detach cannot be used with --tty"),
        (("run", "\udcff"), 125, "not valid UTF-8"),
        (("create", "--memory", "1m"), 1, "memory"),
        (("port", "any", "80:http"), 2, "LOCAL:PORT"),
    ],
)
def test_mistakes_are_named(stack, args, code, words):
    done = stack.cli(*args)
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr


def test_trouble_with_access_names_the_fix(stack, dead_address, tmp_path):
    def complaint(**env):
        done = stack.cli("run", "true", env=env)
        assert done.returncode == 125
        return done.stderr

    assert "check BERTH_API_KEY" in complaint(BERTH_API_KEY="e2b_" + "0" * 40)
    assert "not a key" in complaint(BERTH_API_KEY="key\r\nHost: other")
    assert "berth up" in complaint(BERTH_URL=dead_address)
    assert "berth up" in complaint(BERTH_URL=None, BERTH_API_KEY=None, BERTH_DIR=str(tmp_path))
    assert "BERTH_API_KEY is not" in complaint(BERTH_URL=dead_address, BERTH_API_KEY=None)
    assert "must look like" in complaint(BERTH_URL="localhost:80")


def test_the_default_directory_is_found_and_no_proxy_is_used(stack, odd, dead_address):
    env = {"BERTH_URL": None, "BERTH_API_KEY": None, "no_proxy": None, "NO_PROXY": None}
    env |= {"http_proxy": dead_address, "ALL_PROXY": dead_address}
    assert stack.cli("exec", "-t", odd, "echo", "hi", env=env, check=True).stdout == "hi\n"


def test_a_result_that_cannot_be_written_is_a_failure(stack):
    with open("/dev/full", "w") as full:
        done = subprocess.run([stack.berth, "ls"], env=stack.env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left" in done.stderr
