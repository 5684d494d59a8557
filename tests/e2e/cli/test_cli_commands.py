"""run, exec, logs and ps, through the executable."""

import base64
import contextlib
import json
import os
import random
import signal
import subprocess

import pytest
from harness import scaled, wait_until

SMALL = ("--memory", "256m")


@contextlib.contextmanager
def started(stack, *args, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen([stack.berth, *args], env=stack.env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def end_of(process):
    return process.wait(scaled(120))


@pytest.fixture
def nothing_left(api):
    before = {sandbox.id for sandbox in api.sandboxes()}
    yield
    assert {sandbox.id for sandbox in api.sandboxes()} == before


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox.id


@pytest.mark.nested
def test_run_behaves_like_a_local_command(stack, nothing_left):
    script = 'cat; echo "$A $(id -un) $PWD" >&2; exit 3'
    data = random.Random(1).randbytes(1_500_000)
    done = stack.cli("run", "-i", "-e", "A=a b", "-u", "root", "-w", "/tmp", "sh", "-c", script, input=data)
    assert (done.returncode, done.stderr) == (3, b"a b root /tmp\n")
    assert done.stdout == data


def test_run_is_not_held_by_an_input_that_never_ends(stack, nothing_left):
    with started(stack, "run", "--", "echo", "hi") as process:
        assert end_of(process) == 0
        assert process.stdout.read() == b"hi\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_run_ends_by_a_signal_and_deletes_its_sandbox(stack, nothing_left, number):
    with started(stack, "run", "sh", "-c", "echo ready; exec sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert end_of(process) == 128 + number
        assert process.stderr.read() == b""


def test_run_ends_quietly_when_its_reader_goes(stack, nothing_left):
    with started(stack, "run", "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert end_of(process) == 128 + signal.SIGPIPE
        assert process.stderr.read() == b""


def test_run_deletes_its_sandbox_when_the_command_cannot_start(stack, nothing_left):
    done = stack.cli("run", "-u", "nobody-here", "true")
    assert done.returncode == 125
    assert "nobody-here" in done.stderr


def test_run_names_a_kernel_panic(stack, nothing_left):
    done = stack.cli("run", "-u", "root", "sh", "-c", "echo c > /proc/sysrq-trigger")
    assert done.returncode == 125
    assert "kernel_panic" in done.stderr


@pytest.mark.long
def test_run_keeps_its_sandbox_on_request_and_names_the_memory_limit(stack, nothing_left):
    done = stack.cli("run", "--keep", "--name", "kept", *SMALL, "sh", "-c", "echo here > note; exec tail /dev/zero")
    try:
        assert done.returncode == 137
        assert "memory limit" in done.stderr
        assert stack.cli("exec", "kept", "cat", "note").stdout == "here\n"
    finally:
        stack.cli("rm", "kept", check=True)


def test_a_command_can_handle_a_signal(stack, box):
    script = "trap 'echo caught; exit 7' INT; echo ready; while :; do sleep 1; done"
    with started(stack, "exec", box, "sh", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert end_of(process) == 7
        assert process.stdout.read() == b"caught\n"


def test_a_signal_works_while_the_output_is_blocked(stack, box):
    with started(stack, "exec", box, "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.terminate()
        assert end_of(process) == 128 + signal.SIGTERM


def test_a_command_that_survives_a_signal_loses_no_blocked_output(stack, shared_sandbox, box):
    script = "trap '' INT; head -c 300000 /dev/zero; sleep 3; echo > survived"
    with started(stack, "exec", box, "sh", "-c", script) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        shared_sandbox.sh("until [ -e survived ]; do sleep 0.2; done")
        assert len(first + process.stdout.read()) == 300_000
        assert end_of(process) == 0


def test_a_writer_that_ignores_a_closed_pipe_is_ended(stack, box):
    with started(stack, "exec", box, "sh", "-c", "trap '' PIPE; while :; do echo stubborn; sleep 0.1; done") as process:
        process.stdout.close()
        assert end_of(process) == 128 + signal.SIGPIPE
    wait_until(lambda: "stubborn" not in stack.cli("ps", "--json", box, check=True).stdout)


def test_exit_codes_follow_the_shell(stack, box):
    assert stack.cli("exec", box, "no-such-program").returncode == 127
    assert stack.cli("exec", box, "/etc/passwd").returncode == 126
    late = stack.cli("exec", "--timeout", "0.2", box, "sleep", "600")
    assert (late.returncode, late.stderr) == (124, "berth: the command timed out\n")


def test_a_command_may_leave_its_input_unread(stack, box):
    with open("/dev/zero") as endless, started(stack, "exec", box, "head", "-c", "3", stdin=endless) as process:
        assert end_of(process) == 0
        assert (process.stdout.read(), process.stderr.read()) == (b"\0\0\0", b"")


def test_local_streams_that_fail_are_errors(stack, box, tmp_path):
    with open("/dev/full", "w") as full, started(stack, "exec", box, "echo", "hi", stdout=full) as process:
        assert end_of(process) == 125
        assert b"No space left" in process.stderr.read()
    directory = os.open(tmp_path, os.O_RDONLY)
    with started(stack, "exec", box, "cat", stdin=directory) as process:
        os.close(directory)
        assert end_of(process) == 125
        assert b"cannot read the command's input" in process.stderr.read()


def test_json_holds_the_output_and_the_exit(stack, box):
    done = stack.cli("exec", "--json", box, "sh", "-c", "echo out; exit 4")
    result = json.loads(done.stdout)
    assert (done.returncode, result["exit_code"], result["status"]) == (4, 4, "exited")
    assert (base64.b64decode(result["stdout_base64"]), result["stderr_base64"]) == (b"out\n", "")


def test_input_and_output_survive_a_restart_of_the_api(stack, box, tmp_path):
    data = random.Random(2).randbytes(6_000_000)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source, started(stack, "exec", box, "cat", stdin=source) as process:
        first = process.stdout.read(100_000)
        stack.kill("berth-api")
        rest = process.stdout.read()
        assert (end_of(process), process.stderr.read()) == (0, b"")
    stack.wait_ready()
    assert first + rest == data


def test_a_detached_command_keeps_its_output_and_exit_code(stack, shared_sandbox, box):
    shared_sandbox.sh("mkfifo gate")
    older = stack.cli("exec", "-d", box, "echo", "older", check=True).stdout.strip()
    job = stack.cli("exec", "-d", box, "sh", "-c", "echo one; cat gate >&2; exit 5", check=True).stdout.strip()

    with started(stack, "logs", "-f", box) as follower:
        assert follower.stdout.readline() == b"one\n"
        assert stack.cli("logs", box, check=True).stdout == "one\n"
        assert job in stack.cli("ps", "-q", box).stdout.split()
        shared_sandbox.sh("echo two > gate")
        assert end_of(follower) == 0
        assert follower.stderr.read() == b"two\n"

    assert job not in stack.cli("ps", box).stdout
    (row,) = (line for line in stack.cli("ps", "-a", box).stdout.splitlines() if job in line)
    assert "exited (5)" in row
    assert stack.cli("logs", box, older[-12:]).stdout == "older\n"
    assert json.loads(stack.cli("logs", "--json", box).stdout)["exit_code"] == 5


def test_logs_ends_although_the_job_never_stops_writing(stack, box):
    job = stack.cli("exec", "-d", box, "sh", "-c", "while echo more; do :; done", check=True).stdout.strip()
    wait_until(lambda: stack.cli("logs", box, job, check=True).stdout.startswith("more\n"), "the job to write")
    stack.cli("kill", "-p", job, box, check=True)


def test_a_detached_command_outlives_its_reader_and_can_be_signalled(stack, box):
    job = stack.cli("exec", "-d", box, "sh", "-c", "echo hi; sleep 600", check=True).stdout.strip()
    with started(stack, "logs", "-f", box, restore_signals=False) as follower:
        follower.stdout.close()
        assert end_of(follower) == -signal.SIGPIPE
    stack.cli("kill", "-p", job, "-s", "term", box, check=True)
    assert json.loads(stack.cli("logs", "-f", "--json", box, job).stdout)["exit_code"] == 143
