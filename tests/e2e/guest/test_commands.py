"""What a command sees, and that its output and its end are reported exactly."""

import hashlib
import os
import random
import signal
import subprocess

import pytest
from harness import scaled, wait_until
from support.api import start

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def box(api):
    with api.create(resources={"memory_mib": 256}, env={"FROM_SANDBOX": "sandbox", "BOTH": "sandbox"}) as sandbox:
        yield sandbox


def is_running(box, command_line):
    return box.exec(["pgrep", "-xf", command_line]).exit_code == 0


def watch(box, process, **options):
    return box.api.events(f"{process}/events", **options)


def test_no_output_is_lost_at_exit(box):
    expected = "".join(f"{number}\n" for number in range(1, 100001)).encode()
    assert len(expected) == 588895
    for _ in range(20):
        output = watch(box, start(box, "seq 1 100000; echo end >&2; exit 3")).output()
        assert (output.stdout, output.stderr, output.exit["exit_code"]) == (expected, b"end\n", 3)
        assert output.types[-2:] == ["process_exited", "closed"]


def test_a_background_child_neither_delays_the_end_nor_dies(box):
    assert box.sh("sleep 601 & echo hi") == "hi\n"
    wait_until(lambda: is_running(box, "sleep 601"))


def test_a_background_child_may_go_on_writing(box):
    assert box.sh("mkfifo go; (read x <go; head -c 1000000 /dev/zero && touch written) & echo hi") == "hi\n"
    box.sh("echo >go; until [ -e written ]; do sleep 0.1; done", timeout="60s")


def test_a_child_that_is_never_quiet_does_not_hold_the_command(box):
    process = start(box, "(while echo tick; do sleep 0.05; done) & exit 4")
    assert watch(box, process).output().exit["exit_code"] == 4
    box.api.post(f"{process}:kill", expect=200)
    wait_until(lambda: box.exec(["pgrep", "-f", "echo tick"]).exit_code == 1)


def test_input_that_never_ends_does_not_hold_the_command(stack, box):
    reading, writing = os.pipe()
    with open(reading, "rb") as stdin, open(writing, "wb"):
        argv = [stack.berth, "exec", "-i", box.id, "--", "echo", "hi"]
        run = subprocess.run(argv, stdin=stdin, capture_output=True, env=stack.env, timeout=scaled(120), check=True)
    assert run.stdout == b"hi\n"


def test_without_input_a_command_reads_end_of_file(box):
    assert box.sh("cat") == ""


def test_a_timeout_ends_all_that_the_command_started_and_nothing_else(box):
    box.sh("sleep 602 &")
    result = box.exec(["sh", "-c", "setsid sleep 603 & sleep 603"], timeout="2s")
    assert (result.status, result.exit_code) == ("timed_out", 124)
    wait_until(lambda: not is_running(box, "sleep 603"))
    assert is_running(box, "sleep 602")


@pytest.mark.long
def test_a_reader_that_drops_and_resumes_gets_100_mib_exactly(box):
    block = random.Random(1).randbytes(MIB + 1)
    box.api.put(f"{box.path}/files/content", data=block, params={"path": "block"}, expect=200)
    process = start(box, "cat" + " block" * 100)

    digest, sequence, last_id, connections, ended = hashlib.sha256(), 0, None, 0, None
    while not ended:
        connections += 1
        with watch(box, process, last_event_id=last_id) as events:
            taken = 0
            for event in events:
                assert event.type not in ("resync_required", "stderr", "error")
                if event.type == "process_exited":
                    ended = event.data
                elif event.type == "stdout":
                    sequence += 1
                    assert event.data["seq"] == sequence
                    digest.update(data := event.bytes)
                    taken += len(data)
                    if taken > 15 * MIB:
                        break
            last_id = events.last_id
    assert digest.hexdigest() == hashlib.sha256(block * 100).hexdigest()
    assert (ended["exit_code"], connections) == (0, 7)
    assert not ended.get("output_truncated")


def test_a_slow_reader_slows_the_command_and_loses_nothing(box):
    process = start(box, "echo ready; read x; exec head -c 24M /dev/zero", stdin=True)
    with watch(box, process) as events:
        pid = events.until("process_started").data["pid"]
        events.until("stdout")
        box.api.post(f"{process}/stdin?close=true", data=b"\n", expect=204)

        def is_held_up():
            counts = box.sh(f"grep wchar /proc/{pid}/io; sleep 0.5; grep wchar /proc/{pid}/io").split()
            return counts[1] == counts[3] and int(counts[1]) > MIB

        wait_until(is_held_up)
        output = events.output()
    assert output.stdout == bytes(24 * MIB)
    assert "resync_required" not in output.types


@pytest.mark.long
def test_with_no_reader_the_oldest_output_goes_and_a_late_reader_is_told(box):
    process = start(box, "head -c 20M /dev/zero; echo end")
    wait_until(lambda: "exit_code" in box.api.get(process, expect=200).json)
    output = watch(box, process).output()
    assert output.types.index("resync_required") < output.types.index("stdout")
    assert output.stdout.endswith(b"\0end\n")
    assert 7 * MIB < len(output.stdout) < 20 * MIB
    assert output.exit["output_truncated"]


def test_a_signal_reaches_the_process_group(box):
    process = start(box, "trap 'wait; exit 7' USR1; sh -c 'echo ready; exec sleep 604' & wait")
    with watch(box, process) as events:
        events.until("stdout")
        box.api.post(f"{process}:signal", {"signal": signal.SIGUSR1}, expect=200)
        assert events.output().exit["exit_code"] == 7


def test_a_kill_reaches_children_in_other_sessions(box):
    process = start(box, "setsid sh -c 'echo ready; exec sleep 605' & wait")
    with watch(box, process) as events:
        events.until("stdout")
        box.api.post(f"{process}:kill", expect=200)
        ended = events.output().exit
    assert (ended["status"], ended["exit_code"]) == ("signaled", 128 + signal.SIGKILL)
    wait_until(lambda: not is_running(box, "sleep 605"))


def test_a_command_inherits_no_signal_state_or_descriptor(box):
    masks = box.exec(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout.split()
    assert [int(mask, 16) for mask in masks[1::2]] == [0, 0]
    assert box.sh("ls /proc/$$/fd; true").split() == ["0", "1", "2"]


def test_orphans_are_reaped(box):
    pid = box.sh("true & echo $!").strip()
    wait_until(lambda: box.exec(["test", "-e", f"/proc/{pid}"]).exit_code == 1)


@pytest.mark.parametrize(
    ("program", "code", "message"),
    [("absent", 127, b"absent: command not found\n"), ("/etc/passwd", 126, b"/etc/passwd: Permission denied\n")],
)
def test_a_program_that_cannot_run_is_reported_as_by_a_shell(box, program, code, message):
    result = box.exec([program])
    assert (result.exit_code, result.stdout, result.stderr) == (code, b"", message)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "user /home/user /home/user"),
        ({"user": "root"}, "root /root /root"),
        ({"user": "1000", "cwd": "/tmp"}, "user /home/user /tmp"),
        ({"user": "nobody"}, "nobody /nonexistent /"),
        ({"cwd": ".."}, "user /home/user /home"),
    ],
)
def test_the_user_and_the_directory(box, fields, expected):
    assert box.sh('echo "$(id -un)" "$HOME" "$(pwd -P)" >/dev/stdout', **fields) == expected + "\n"


def test_a_new_group_counts_from_the_next_command_and_sudo_is_quiet(box):
    assert "audio" not in box.sh("id -Gn").split()
    result = box.exec(["sudo", "usermod", "-aG", "audio", "user"])
    assert (result.exit_code, result.stderr) == (0, b"")
    assert "audio" in box.sh("id -Gn").split()


def test_the_environment_is_layered_and_stays_text(box):
    tricky = "a=b $HOME 'é\n"
    listing = box.exec(["env", "-0"], env={"BOTH": tricky}).stdout.decode()
    variables = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    assert {name: value for name, value in variables.items() if not value.endswith(".crt")} == {
        "PATH": "/home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/home/user",
        "USER": "user",
        "LOGNAME": "user",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "FROM_SANDBOX": "sandbox",
        "BOTH": tricky,
    }
    assert box.exec(["env"], env={"PATH": "/nowhere"}).exit_code == 127


def test_retained_commands_outlast_a_killed_vm(box):
    running = start(box, "echo begun; sleep 606", retain=True)
    with watch(box, running) as events:
        events.until("stdout")
    box.sh("sync")
    finished = start(box, "seq 100000; echo end >&2; exit 5", retain=True)
    before = watch(box, finished).output()

    box.act("kill")
    box.act("start")
    after = watch(box, finished).output()
    assert (len(after.stdout), after.stdout, after.stderr) == (588895, before.stdout, b"end\n")
    assert after.exit["exit_code"] == 5
    interrupted = watch(box, running).output()
    assert (interrupted.stdout, interrupted.exit["status"]) == (b"begun\n", "unknown")
    listed = box.api.get(f"{box.path}/processes?state=all", expect=200).json["data"]
    assert [f"{box.path}/processes/{entry['process_id']}" for entry in listed] == [running, finished]
