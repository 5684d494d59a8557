"""File deltas. Each diff and each read boots a helper VM, so the tests share one sandbox and its two snapshots."""

import base64
import hashlib
import os
import random
import stat
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import Sandbox, scaled, wait_until
from support.api import add_tenant, assert_refused

SEED = 6
EDIT_COUNT = 150
TREE = "/srv/tree"
ODD_NAMES = [b"line\nbreak", b"\xff\xfe", b"\x1b[31m", "sn\u00f6 \u2603".encode(), b"-a %41&b=\\", b"..."]
ODD_NAMES += [b"n" * 255]
LARGE_BYTES = (3 << 20) + 1
SPARSE_BYTES = 1 << 40

# Edits are calls of these, made alike in the guest and in a directory of the test's own.
TOOLS = """
import fcntl, os, random, shutil, struct
def put(path, size, seed):
    with open(path, "wb") as file:
        file.write(random.Random(seed).randbytes(size))
def flip(path, offset):
    before = os.stat(path)
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
def replace(path, offset=None):
    shutil.copy2(path, path + b".new")
    if offset is not None:
        flip(path + b".new", offset)
    os.rename(path + b".new", path)
def write_behind_inode(path, data, offset=0):
    os.sync()
    FS_IOC_FIEMAP = 0xC020660B
    answer = fcntl.ioctl(os.open(path, os.O_RDONLY), FS_IOC_FIEMAP, struct.pack("QQIIII56x", offset, 1, 0, 0, 1, 0))
    logical, physical = struct.unpack_from("QQ", answer, 32)
    assert physical > 0
    device = os.open("/dev/vda", os.O_WRONLY | os.O_SYNC)
    os.pwrite(device, data, physical + offset - logical)
os.umask(0o022)
"""

BEFORE = f"""
os.mkdir("/srv/odd")
for name in {ODD_NAMES}:
    put(b"/srv/odd/" + name, 10, name)
os.makedirs("/srv/quiet/deep")
put("/srv/quiet/deep/forged", 20000, 1)
put("/srv/quiet/deep/neighbour", 20000, 2)
os.mkdir("/srv/sparse")
for name in ("changed", "same"):
    with open("/srv/sparse/" + name, "wb") as file:
        file.truncate({SPARSE_BYTES})
        for i in range(300):
            os.pwrite(file.fileno(), b"x", i << 30)
put("/srv/large", {LARGE_BYTES}, 3)
os.symlink("/srv/large", "/home/user/link")
"""

AFTER = f"""
for name in {ODD_NAMES}:
    flip(b"/srv/odd/" + name, 3)
write_behind_inode("/srv/quiet/deep/forged", b"forged", 13000)
flip("/srv/sparse/changed", 299 << 30)
flip("/srv/sparse/same", 299 << 30)
flip("/srv/sparse/same", 299 << 30)
os.remove("/srv/large")
os.mkdir("/srv/many")
for i in range(700):
    os.mknod(f"/srv/many/{{i:03}}" + "x" * 200)
"""


def survey(root):
    """Everything that a diff compares, found by reading it all."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            kind, content, attributes = "symlink", os.readlink(path), {}
        else:
            kind = {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}.get(stat.S_IFMT(status.st_mode), "other")
            content = path.read_bytes() if kind == "file" else b""
            attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        found[f"{TREE}/{path.relative_to(root)}"] = (kind, content, attributes, status.st_mode, status.st_uid)
    return found


def changes_between(before, after):
    def describe(path):
        kind, content, *_ = after.get(path) or before[path]
        change = "added" if path not in before else "removed" if path not in after else "modified"
        return {"path": path, "change": change, "file_type": kind, "size_bytes": len(content)}

    paths = sorted(before.keys() | after.keys(), key=lambda path: path.split("/"))
    return [describe(path) for path in paths if before.get(path) != after.get(path)]


class Editor:
    """Makes random edits in a local directory, and keeps them as a script."""

    def __init__(self, root):
        self.root = root
        self.random = random.Random(SEED)
        self.script = ""

    def pick(self, is_fit):
        paths = [path for path in sorted(self.root.rglob("*")) if is_fit(path.lstat().st_mode)]
        return self.random.choice(paths).relative_to(self.root) if paths else Path()

    def new_path(self):
        return bytes(self.pick(stat.S_ISDIR) / f"{self.random.getrandbits(32):x}")

    def additions(self):
        new = self.new_path()
        size = self.random.choice([1, 100, 4096, 5000, 70000])
        return [
            *[f"put({new}, {size}, {new})"] * 4,
            f"os.mkdir({new})",
            f"os.symlink({'t' * self.random.choice([5, 200])!r}, {new})",
            f"os.mkfifo({new})",
        ]

    def alterations(self):
        chosen = self.pick(stat.S_ISREG)
        file, new, offset = bytes(chosen), self.new_path(), self.random.randrange((self.root / chosen).stat().st_size)
        link, directory = bytes(self.pick(stat.S_ISLNK)), bytes(self.pick(stat.S_ISDIR))
        return [
            *[f"flip({file}, {offset})", f"replace({file}, {offset})"] * 2,
            f"flip({file}, {offset}); flip({file}, {offset})",
            f"replace({file})",
            f"os.utime({file}, (1, 1))",
            f"os.truncate({file}, {2 * offset + 1})",
            f"os.remove({file})",
            f"os.rename({file}, {new})",
            f"os.link({file}, {new})",
            f"os.chmod({file}, 0o4755)",
            f"os.chown({file}, 1000, 0)",
            f"os.setxattr({file}, 'trusted.note', {new})",
            f"os.remove({file}); os.mkdir({file}); put({file + b'/inner'}, 5, 0)",
            f"target = os.readlink({link}); os.remove({link}); os.symlink(target.swapcase(), {link})",
            f"os.chmod({directory}, 0o700)",
            f"os.rename({directory}, {directory + b'_moved'})",
        ]

    def make(self, count, choices):
        tools = {}
        exec(TOOLS, tools)
        for _ in range(count):
            edit = self.random.choice(choices())
            exec(edit, tools)
            self.script += edit + "\n"

    def take_script(self):
        script, self.script = self.script, ""
        return f"os.makedirs('{TREE}', exist_ok=True)\nos.chdir('{TREE}')\n{script}"


def run(sandbox, script):
    result = sandbox.exec(["python3", "-I", "-"], input=(TOOLS + script).encode(), user="root")
    assert result.exit_code == 0, result.stderr.decode()


def diff(sandbox, **params):
    page = sandbox.api.get(f"{sandbox.path}/diff", params=params, expect=200, timeout=300).json
    return page["data"] + (diff(sandbox, **params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else [])


def read(sandbox, snapshot, path, **options):
    params = {"snapshot": snapshot, "path": path}
    return sandbox.api.get(f"{sandbox.path}/snapshot-files/content", params=params, **options)


@dataclass
class Story:
    sandbox: Sandbox
    before: str
    after: str
    expected: list
    changes: list

    def below(self, path):
        return [change for change in self.changes if change["path"].startswith(f"{path}/")]


@pytest.fixture(scope="module")
def story(shared_sandbox, tmp_path_factory):
    """A disk snapshot, edits, and a full snapshot, whose journal is still to be replayed."""
    root = tmp_path_factory.mktemp("tree")
    editor = Editor(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        editor.make(2 * EDIT_COUNT, editor.additions)
        first, first_script = survey(root), editor.take_script()
        editor.make(EDIT_COUNT, lambda: editor.additions() + editor.alterations())

    run(shared_sandbox, first_script + BEFORE)
    before = shared_sandbox.snapshot(label="before it/all", snapshot_type="disk")["id"]
    run(shared_sandbox, editor.take_script() + AFTER)
    after = shared_sandbox.snapshot(label="after")["id"]
    changes = diff(shared_sandbox, **{"from": "before it/all"}, to=after, limit=1000)
    return Story(shared_sandbox, before, after, changes_between(first, survey(root)), changes)


@pytest.mark.nested
def test_the_diff_of_random_edits_is_those_edits(story):
    assert {change["change"] for change in story.expected} == {"added", "modified", "removed"}
    assert story.below(TREE) == story.expected
    assert story.below("/srv") == story.changes


def test_a_write_that_bypasses_the_inode_is_found(story):
    assert [change["path"] for change in story.below("/srv/quiet")] == ["/srv/quiet/deep/forged"]


def test_the_holes_of_a_terabyte_are_not_read(story):
    assert story.below("/srv/sparse") == [
        {"path": "/srv/sparse/changed", "change": "modified", "file_type": "file", "size_bytes": SPARSE_BYTES}
    ]


def test_odd_names_come_back_exactly(story):
    changes = story.below("/srv/odd")
    paths = [base64.b64decode(c["path_base64"]) if "path_base64" in c else c["path"].encode() for c in changes]
    assert paths == [b"/srv/odd/" + name for name in sorted(ODD_NAMES)]
    assert [c["path"] for c in changes if "path_base64" in c] == ["/srv/odd/\ufffd\ufffd"]


def test_a_list_that_crosses_the_bus_in_parts_is_whole(story):
    assert [change["path"] for change in story.below("/srv/many")] == [
        f"/srv/many/{i:03}{'x' * 200}" for i in range(700)
    ]


@pytest.mark.nested
@pytest.mark.long
def test_the_pages_of_a_diff_with_the_present_show_one_instant(sandbox):
    sandbox.sh("mkdir work work2; echo one > work/a; echo two > work/b; touch -d @1 work/a")
    question = {"from": sandbox.snapshot(snapshot_type="disk")["id"], "path": "/home//user/work/", "limit": 1}
    sandbox.sh("printf 1 1<> work/a; touch -d @1 work/a; mv work/b work/c; touch work2/outside")

    first = sandbox.api.get(f"{sandbox.path}/diff", params=question, expect=200).json
    sandbox.sh("touch work/later")
    changes = first["data"] + diff(sandbox, **question, cursor=first["next_cursor"])
    assert len(first["data"]) == 1
    assert [(change["path"], change["change"]) for change in changes] == [
        ("/home/user/work/a", "modified"),
        ("/home/user/work/b", "removed"),
        ("/home/user/work/c", "added"),
    ]

    other = question | {"path": "/etc", "cursor": first["next_cursor"]}
    assert sandbox.api.get(f"{sandbox.path}/diff", params=other, expect=400).details["field"] == "cursor"
    assert read(sandbox, question["from"], "work/a", expect=200).body == b"one\n"


@pytest.mark.long
def test_the_verbs_print_changes_and_old_files(stack, story):
    done = stack.cli("diff", story.sandbox.id, "before it/all", "after", "--path", "/srv", check=True)
    lines = done.stdout.splitlines()
    assert len(lines) == len(story.changes)
    assert {"D /srv/large", "A /srv/many/"} <= set(lines)
    assert [line for line in lines if "/srv/odd/" in line] == [
        r"M /srv/odd/\x1b[31m",
        "M /srv/odd/-a %41&b=\\",
        "M /srv/odd/...",
        r"M /srv/odd/line\x0abreak",
        "M /srv/odd/" + "n" * 255,
        "M /srv/odd/sn\u00f6 \u2603",
        r"M /srv/odd/\xff\xfe",
    ]

    # The link is absolute, and must lead to the snapshot's file.
    done = stack.cli("snapshot", "cat", story.sandbox.id, story.before, "~/link", text=False, check=True)
    assert hashlib.sha256(done.stdout).digest() == hashlib.sha256(random.Random(3).randbytes(LARGE_BYTES)).digest()


def test_a_range_of_an_old_file_with_an_odd_name(story):
    reply = read(story.sandbox, story.before, b"/srv/odd/line\nbreak", headers={"Range": "bytes=2-5"}, expect=206)
    assert reply.body == random.Random(b"line\nbreak").randbytes(10)[2:6]


def test_bad_questions_are_refused_before_any_helper_boots(stack, api, story):
    path = story.sandbox.path
    for route, params, field in [
        ("diff", {}, "from"),
        ("diff", {"from": "x" * 257}, "from"),
        ("diff", {"from": "after", "to": ""}, "to"),
        ("diff", {"from": "after", "path": "srv"}, "path"),
        ("diff", {"from": "after", "path": "/srv/../etc"}, "path"),
        ("diff", {"from": "after", "path": "/" * 4096}, "path"),
        ("diff", {"from": "after", "cursor": "pc1_1-.0"}, "cursor"),
        ("snapshot-files/content", {"path": "/etc/hosts"}, "snapshot"),
        ("snapshot-files/content", {"snapshot": "after"}, "path"),
    ]:
        assert api.get(f"{path}/{route}", params=params, expect=400).details["field"] == field

    for params in ({"from": "nothing"}, {"from": "after", "to": "nothing"}):
        assert "nothing" in api.get(f"{path}/diff", params=params, expect=404).text
    assert "nothing" in read(story.sandbox, "nothing", "/etc/hosts", expect=404).text

    stranger = add_tenant(stack)
    assert_refused(stranger.get(f"{path}/diff", params={"from": story.before}), 404, "not_found")
    with stranger.create() as own:
        assert_refused(stranger.get(f"{own.path}/diff", params={"from": story.before}), 404, "not_found")
        assert_refused(read(own, story.before, "/etc/hosts"), 404, "not_found")


@pytest.mark.slow
def test_a_damaged_directory_is_named(sandbox):
    sandbox.sh("mkdir broken; touch broken/file")
    sound = sandbox.snapshot(snapshot_type="disk")["id"]
    run(sandbox, "write_behind_inode('/home/user/broken', b'\\xff' * 4096)")

    reply = sandbox.api.get(f"{sandbox.path}/diff", params={"from": sound, "path": "/home"})
    assert_refused(reply, 412, "failed_precondition")
    assert "damaged" in reply.text
    assert "/home/user/broken" in reply.text


@pytest.mark.slow
def test_a_disk_that_cannot_be_mounted_is_refused_and_its_snapshot_still_serves(sandbox):
    sound = sandbox.snapshot(snapshot_type="disk")["id"]
    sandbox.sh("sync; dd if=/dev/zero of=/dev/vda bs=1M count=1 oflag=direct", user="root")
    sandbox.act("kill")

    reply = sandbox.api.get(f"{sandbox.path}/diff", params={"from": sound})
    assert_refused(reply, 412, "failed_precondition")
    assert "the sandbox's disk: its file system is damaged" in reply.text
    assert_refused(read(sandbox, sound, "/absent"), 404, "not_found")


@pytest.mark.slow
def test_too_long_a_path_and_too_long_a_list_are_refused(sandbox):
    start = sandbox.snapshot(snapshot_type="disk")["id"]
    script = """
def descend(top, depth):
    os.chdir("/srv")
    for name in [top] + ["d" * 255] * depth:
        os.mkdir(name)
        os.chdir(name)
descend("deep", 16)
descend("wide", 15)
os.mknod("0")
for i in range(1, 8300):
    os.link("0", f"{i:0240}")
"""
    run(sandbox, script)
    for path, cause in [("/srv/deep", "longer than 4095 bytes: /srv/deep/ddd"), ("/srv/wide", "larger than 32 MiB")]:
        reply = sandbox.api.get(f"{sandbox.path}/diff", params={"from": start, "path": path}, timeout=300)
        assert_refused(reply, 412, "failed_precondition")
        assert cause in reply.text


@pytest.mark.slow
def test_helpers_take_capacity_and_leave_nothing(make_stack):
    # Room for the sandbox or for a helper, and not for both.
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_MEMORY_MIB": "1100", "BERTH_WORKER_HELPERS": "2"})
    sandbox = stack.api.create()
    sandbox.sh("truncate -s 1T endless")
    question = {"from": sandbox.snapshot(snapshot_type="disk")["id"], "path": "/home"}
    sandbox.sh("touch a b")
    reply = stack.api.get(f"{sandbox.path}/diff", params=question)
    assert_refused(reply, 503, "capacity_unavailable")
    assert "helper VM" in reply.text

    sandbox.act("suspend")
    volumes = set(stack.footprint.subvolumes())
    page = stack.api.get(f"{sandbox.path}/diff", params=question | {"limit": 1}, expect=200).json
    assert [change["path"] for change in page["data"]] == ["/home/user/a"]
    assert sandbox.state == "suspended"

    def clones():
        return set(stack.footprint.subvolumes()) - volumes

    def is_clean():
        return not (stack.footprint.vms() or stack.footprint.namespaces() or clones())

    wait_until(is_clean, "the helper of a diff to go")
    with read(sandbox, question["from"], "endless", stream=True, expect=200):
        assert len(stack.footprint.vms()) == len(clones()) == 1
        assert sandbox.act("wake", check=False)["state"] == "failed"
        stack.kill("berth-vmm-worker")
        stack.wait_ready()
        wait_until(is_clean, "a new worker to sweep the helper away")

    late = stack.api.get(f"{sandbox.path}/diff", params=question | {"cursor": page["next_cursor"]}, expect=409)
    assert late.details["reason"] == "cursor_expired"

    # The tenant has its half of the helpers, so these queue, and one is too many. A shutdown ends them all.
    with read(sandbox, question["from"], "endless", stream=True, expect=200), ThreadPoolExecutor(17) as pool:
        waiting = [pool.submit(stack.api.get, f"{sandbox.path}/diff", params=question) for _ in range(17)]
        assert_refused(next(as_completed(waiting)).result(), 429, "rate_limited")
        assert len(stack.footprint.vms()) == len(clones()) == 1
        stack.down()


@pytest.mark.slow
def test_a_request_waits_for_a_helper_that_is_past_its_time(make_stack):
    settings = {"WARM_POOL": "0", "HELPERS": "1", "HELPER_TIMEOUT": f"{scaled(8)}s"}
    stack = make_stack({f"BERTH_WORKER_{key}": value for key, value in settings.items()})
    sandbox = stack.api.create()
    sandbox.sh("truncate -s 1T endless")
    snapshot = sandbox.snapshot(snapshot_type="disk")["id"]
    sandbox.act("kill")

    with read(sandbox, snapshot, "endless", stream=True, expect=200) as stalled:
        (first,) = stack.footprint.vms()
        with read(sandbox, snapshot, "endless", stream=True, expect=200):
            (second,) = stack.footprint.vms()
        assert second.pid != first.pid
        assert sum(map(len, iter(lambda: stalled.stream.read(1 << 20), b""))) < SPARSE_BYTES
