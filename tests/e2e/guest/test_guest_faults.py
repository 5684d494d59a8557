"""A guest's own disasters: each is reported as what it is, and a neighbour does not notice."""

import pytest
from harness import wait_until
from support.api import assert_refused, start

pytestmark = pytest.mark.long

FORK_UNTIL_REFUSED = "while (defined(my $pid = fork)) { sleep 600 if !$pid } $| = 1; print qq(refused\\n); sleep 600"


@pytest.fixture(scope="module")
def box(api):
    with api.create(resources={"memory_mib": 256, "disk_mib": 512}) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def neighbours_job(api):
    with api.create(resources={"memory_mib": 256}) as neighbour:
        yield neighbour, start(neighbour, "exec sleep 3600")


@pytest.fixture(autouse=True)
def neighbour_is_unharmed(api, neighbours_job):
    neighbour, process = neighbours_job
    yield
    assert neighbour.sh("echo well >note && sync note && cat note") == "well\n"
    assert "exit_code" not in api.get(process, expect=200).json


def test_a_fork_bomb_is_stopped_and_leaves_room_for_the_next_command(api, box):
    process = start(box, f"exec perl -e '{FORK_UNTIL_REFUSED}'")
    with api.events(f"{process}/events") as events:
        assert events.until("stdout").bytes == b"refused\n"
        assert int(box.sh("ls /proc | grep -c '^[0-9]'")) > 300
        api.post(f"{process}:kill", expect=200)
        assert events.output().exit["limit_hit"] == "processes"
    wait_until(lambda: box.exec(["pgrep", "perl"]).exit_code == 1)


def test_running_out_of_memory_kills_only_the_commands_processes(api, box):
    bystander = start(box, "exec sleep 3600")
    hogs = "for (1..16) { fork or do { vec($x, (64 << 20) - 1, 8) = 1; sleep 600 } } wait; exit $? & 127"
    process = start(box, f"exec perl -e '{hogs}'")
    ended = api.events(f"{process}/events").output().exit
    assert (ended["exit_code"], ended["limit_hit"]) == (9, "memory")
    api.post(f"{process}:kill", expect=200)

    assert not box.exec(["true"]).json.get("limit_hit")
    assert "exit_code" not in api.get(bystander, expect=200).json


def test_a_full_disk_says_so_and_commands_still_start(api, box):
    upload = f"{box.path}/files/content?path=upload"
    fill = "fallocate -l 1G /filler; cat /dev/zero >/more"
    assert b"No space left on device" in box.exec(["sh", "-c", fill], user="root").stderr
    refusal = api.put(upload, data=bytes(100000))
    assert_refused(refusal, 412, "failed_precondition")
    assert "no space" in refusal.json["message"].lower()

    box.act("stop")
    box.act("start")
    assert box.sh('getent hosts "$(cat /etc/hostname)"').split()[1] == box.sh("hostname").strip()
    assert api.events(f"{start(box, 'echo kept', retain=True)}/events").output().stdout == b"kept\n"
    box.sh("rm /filler /more && sync", user="root")
    api.put(upload, data=bytes(100000), expect=200)


def test_the_daemon_survives_its_root_killing_everything(box):
    box.exec(["sh", "-c", "kill -STOP 1; kill -TERM 1; kill -KILL 1; kill -KILL -1"], user="root")
    assert box.sh("echo alive") == "alive\n"


def test_a_kernel_panic_is_named_and_the_command_is_not_run_again(api, box):
    reply = api.post(f"{box.path}/exec", {"command": ["sh", "-c", "echo c >/proc/sysrq-trigger"], "user": "root"})
    assert_refused(reply, 409, "conflict", reason="sandbox_restarted")
    assert box.sh("echo back") == "back\n"
    recovery = box.get()["recovery"]
    assert (recovery["count"], recovery["reason"]) == (1, "kernel_panic")
    assert "sysrq triggered crash" in recovery["message"]
