"""Live forks: what a child keeps, what it gets of its own, and that it stands alone."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until
from support.api import start
from support.lifecycle import Witness, await_operation, query_worker
from support.snapshot import emptied_afterwards, volumes

DAY_S = 86400
READ_FOR_EVER = """
use IO::Socket::INET; $| = 1;
$peer = IO::Socket::INET->new("fork.test:2222") or die $!;
print while sysread $peer, $_, 100;
print "ended: $!\\n";
"""


@pytest.fixture
def host(net_stack):
    """It has no warm pool, so every VM and volume is the test's."""
    with emptied_afterwards(net_stack):
        yield net_stack


@pytest.fixture(scope="module")
def site(internet):
    """`peers` are its open connections on port 2222."""
    site = internet.site("fork.test")
    site.peers = []

    def greet_and_wait(connection):
        site.peers.append(connection)
        connection.sendall(b"hello\n")
        connection.recv(1)

    site.serve(2222, greet_and_wait)
    return site


POLICY = {
    "version": "v1",
    "egress": {"default_action": "deny", "allow": [{"domain": "fork.test", "ports": [443, 2222]}]},
}


def mapped_memory(vm):
    """The device and the inode."""
    lines = Path(f"/proc/{vm.pid}/maps").read_text().splitlines()
    (file,) = {tuple(line.split()[3:5]) for line in lines if line.endswith("/memory")}
    return file


# The outer VM has room for three.
@pytest.mark.parametrize("count", [pytest.param(2, marks=[pytest.mark.nested, pytest.mark.slow]), 5])
def test_children_share_one_memory_file_and_have_their_own_identity_and_randomness(host, count):
    parent = host.api.create()
    witness = Witness(parent)
    (own,) = host.footprint.vms()
    family = [*parent.fork(count), parent]
    script = f"kill -0 {witness.pid} && hostname && cat /etc/machine-id && od -An -N16 -tx8 /dev/urandom"
    facts = [each.sh(script).splitlines() for each in family]
    assert [len(set(column)) for column in zip(*facts, strict=True)] == [count + 1] * 3
    assert len({mapped_memory(vm) for vm in host.footprint.vms() if vm != own}) == 1
    assert len(volumes(host, "image_")) == 1


def test_the_clock_is_right_and_https_works_after_a_fork_and_a_rollback(host, site):
    parent = host.api.create(network_policy=POLICY)

    def check(sandbox):
        now, page = sandbox.sh("date +%s; curl -sS https://fork.test/").split("\n")
        assert (abs(int(now) - time.time()) < DAY_S / 2, page) == (True, "hello from fork.test")

    set_back = ["date", "-s", f"@{int(time.time()) - DAY_S}"]
    assert parent.exec(set_back, user="root").exit_code == 0
    check(*parent.fork())
    assert parent.exec(set_back, user="root").exit_code == 0
    parent.rollback(parent.snapshot()["id"])
    check(parent)


@pytest.mark.nested
def test_inherited_connections_are_reset_under_a_blocked_reader_and_the_parents_survive(host, site):
    api, parent = host.api, host.api.create(network_policy=POLICY)

    def connect(sandbox):
        process = start(sandbox, f"exec perl -e '{READ_FOR_EVER}'")
        with api.events(f"{process}/events") as events:
            greeting = events.until("stdout")
        assert greeting.bytes == b"hello\n"
        return process.rpartition("/")[2], greeting.id

    def rest_of(sandbox, process_id, last_event_id=None):
        return api.events(f"{sandbox.path}/processes/{process_id}/events", last_event_id=last_event_id).output().stdout

    reset = b"ended: Connection reset by peer\n"
    process_id, offset = connect(parent)
    parent.snapshot(label="connected")
    (child,) = parent.fork()
    assert rest_of(child, process_id, offset) == reset

    with api.events(f"{parent.path}/processes/{process_id}/events", last_event_id=offset) as events:
        site.peers[-1].sendall(b"still here\n")
        assert events.until("stdout").bytes == b"still here\n"
    parent.rollback("connected")
    assert rest_of(parent, process_id) == b"hello\n" + reset

    process_id, offset = connect(child)
    child.act("suspend")
    child.act("wake")
    assert rest_of(child, process_id, offset) == reset


def test_a_child_aborts_the_upload_that_its_parent_finishes(host):
    parent = host.api.create()
    staged = "ls -l /proc/1/fd | grep -c /home/user || :"
    children = []

    def body():
        yield bytes(1 << 20)
        wait_until(lambda: parent.sh(staged, user="root") == "1\n", "the upload to begin")
        children.extend(parent.fork())
        yield b"end"

    host.api.put(f"{parent.path}/files/content?path=upload", data=body(), expect=200)
    assert parent.sh("wc -c <upload") == f"{(1 << 20) + 3}\n"
    assert children[0].sh(f"ls /home/user; {staged}", user="root") == "0\n"


def test_a_fork_that_does_not_fit_makes_no_child(host):
    parent = host.api.create()
    memory_mib = int(Path("/proc/meminfo").read_text().split()[1]) >> 10
    if memory_mib >= 100 * parent.get()["allocated"]["memory_mib"]:
        pytest.skip("this host has room for the largest fork")
    assert "the host is full" in host.api.post(f"{parent.path}:fork", {"count": 100}, expect=503).json["message"]
    assert (len(host.api.sandboxes()), len(host.footprint.vms())) == (1, 1)
    assert query_worker(host, "SELECT count(*) FROM networks") == [1]
    assert len(parent.fork(2)) == 2


@pytest.mark.slow
@pytest.mark.nested
def test_forks_of_forks_20_deep_outlive_their_ancestors(host):
    sandbox = host.api.create()
    witness = Witness(sandbox)
    for depth in range(20):
        sandbox.sh(f"echo {depth} | tee -a trail >>/dev/shm/trail")
        parent, (sandbox,) = sandbox, sandbox.fork()
        parent.delete()
    witness.sandbox = sandbox
    sandbox.act("suspend")
    sandbox.sh("sync; echo 3 >/proc/sys/vm/drop_caches", user="root")
    assert sandbox.sh("cat trail /dev/shm/trail").split() == [str(depth) for depth in range(20)] * 2
    assert witness.is_alive
    wait_until(lambda: len(volumes(host, "image_")) == len(volumes(host, "disk_")) == 1, "the ancestors' volumes to go")


@pytest.mark.slow
def test_a_delete_that_races_a_fork_leaves_all_children_or_none(host):
    api = host.api
    for turn in range(20):
        parent = api.create()
        calls = [("DELETE", parent.path, None), ("POST", f"{parent.path}:fork", {"count": 2})]
        with ThreadPoolExecutor() as pool:
            replies = {call[0]: pool.submit(api.request, *call) for call in (calls if turn % 2 else calls[::-1])}
        assert await_operation(api, replies["DELETE"].result().json)["state"] == "succeeded"
        api.get(parent.path, expect=404)
        children = api.sandboxes()
        assert (replies["POST"].result().status, len(children)) in ((201, 2), (404, 0))
        assert len(host.footprint.vms()) == len(children)
        for child in children:
            child.delete()
