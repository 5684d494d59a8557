"""File content of any size, and the file verbs."""

import base64
import hashlib
import http.client
import random
import re
import uuid
from pathlib import Path

import pytest
from harness import SERVICES, wait_until

MIB = 1 << 20
HOME = "/home/user"


def put(sandbox, path, data, *, expect=200, **params):
    return sandbox.api.put(f"{sandbox.path}/files/content", data=data, params={"path": path, **params}, expect=expect)


def get(sandbox, path, *, expect=200, **options):
    return sandbox.api.get(f"{sandbox.path}/files/content", params={"path": path}, expect=expect, **options)


def verb(sandbox, name, *, expect=200, headers=None, **body):
    return sandbox.api.post(f"{sandbox.path}/files:{name}", body, expect=expect, headers=headers)


def b64(data):
    return base64.b64encode(data).decode()


def blocks(count):
    """Blocks of 1 MiB, no two alike, and none a whole number of chunks from its like."""
    noise = random.Random(1).randbytes(MIB + count)
    return (noise[i : i + MIB] for i in range(count))


def digest(parts):
    state = hashlib.md5()
    for part in parts:
        state.update(part)
    return state.hexdigest()


def downloaded(sandbox, path):
    with get(sandbox, path, stream=True) as reply:
        return digest(iter(lambda: reply.stream.read(MIB), b""))


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


@pytest.fixture
def here(box):
    """An empty directory that belongs to the default user."""
    path = f"{HOME}/{uuid.uuid4().hex}"
    verb(box, "mkdir", path=path)
    return path


@pytest.mark.nested
def test_an_upload_and_its_new_parents_belong_to_the_user(box):
    assert put(box, "a/b/c.txt", b"hello").json == {"bytes_written": 5}
    assert box.sh("stat -c %U a a/b a/b/c.txt; cat a/b/c.txt; rm -r a") == "user\nuser\nuser\nhello"

    put(box, "~/owned", b"", user="root", mode="4750")
    assert box.sh("stat -c '%U %a' /root/owned", user="root") == "root 4750\n"


@pytest.mark.slow
def test_uploads_larger_than_the_memory_arrive_whole(make_sandbox):
    sandbox = make_sandbox(resources={"memory_mib": 128})
    for data in (b"", random.randbytes(20_000), b"".join(blocks(200))):
        assert put(sandbox, "file", data).json == {"bytes_written": len(data)}
        assert sandbox.sh("md5sum <file").split()[0] == digest([data]) == downloaded(sandbox, "file")


@pytest.mark.slow
def test_a_gigabyte_goes_up_and_down_in_constant_memory(stack, sandbox):
    def memory_kib(pid, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    pids = {name: stack.pid(name) for name in SERVICES}
    for pid in pids.values():
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    before = {name: memory_kib(pid, "VmRSS") for name, pid in pids.items()}

    assert put(sandbox, "big", blocks(1024)).json == {"bytes_written": 1024 * MIB}
    assert downloaded(sandbox, "big") == digest(blocks(1024))

    growth_kib = {name: memory_kib(pid, "VmHWM") - before[name] for name, pid in pids.items()}
    assert max(growth_kib.values()) <= 16 * 1024, growth_kib


def test_a_cut_upload_leaves_the_old_file_and_nothing_else(api, box, here):
    def staged():
        return int(box.sh("ls -l /proc/1/fd | grep -c deleted || true", user="root"))

    put(box, f"{here}/file", b"old")
    before = staged()
    connection = api.connect()
    connection.putrequest("PUT", f"{box.path}/files/content?path={here}/file")
    connection.putheader("Authorization", f"Bearer {api.key}")
    connection.putheader("Content-Length", 8 * MIB)
    connection.endheaders(bytes(4 * MIB))
    wait_until(lambda: staged() > before, "the upload to be staged")
    assert get(box, f"{here}/file").body == b"old"
    connection.close()

    wait_until(lambda: staged() == before, "the staged file to be dropped")
    assert box.sh(f"ls -A {here}; cat {here}/file") == "file\nold"


def test_a_full_disk_is_named_and_recovers(box, here):
    box.sh(f"mount -t tmpfs -o size=1m none {here}", user="root")
    put(box, f"{here}/file", b"old")
    assert "no space" in put(box, f"{here}/file", bytes(4 * MIB), expect=412).json["message"].lower()
    assert verb(box, "write", path=f"{here}/file", data_base64=b64(bytes(2 * MIB)), expect=412)
    assert get(box, f"{here}/file").body == b"old"
    wait_until(lambda: put(box, f"{here}/file", bytes(MIB // 2)), "the room to come back")


def disturbances(stack, sandbox):
    yield sandbox.act("pause") and sandbox.act("wake")
    yield sandbox.act("suspend") and sandbox.act("wake")
    yield stack.kill("berth-vmm-worker")
    yield stack.wait_ready()


def test_transfers_carry_on_across_a_pause_a_suspend_and_a_worker_restart(stack, sandbox):
    def disturbed(parts):
        pending = disturbances(stack, sandbox)
        for index, part in enumerate(parts):
            if index % 8 == 4:
                next(pending, None)
            yield part

    put(sandbox, "file", disturbed(blocks(48)))
    with get(sandbox, "file", stream=True) as reply:
        assert digest(disturbed(iter(lambda: reply.stream.read(MIB), b""))) == digest(blocks(48))


def test_a_download_is_resumed_after_an_api_restart(stack, box, here):
    data = b"".join(blocks(24))
    put(box, f"{here}/file", data)
    with get(box, f"{here}/file", stream=True) as reply:
        start = reply.stream.read(MIB)
        stack.kill("berth-api")
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            reply.stream.read()
    stack.wait_ready()

    resume = {"Range": f"bytes={len(start)}-", "If-Range": reply.headers["ETag"]}
    assert start + get(box, f"{here}/file", headers=resume, expect=206).body == data
    put(box, f"{here}/file", b"changed")
    assert get(box, f"{here}/file", headers=resume).body == b"changed"


@pytest.mark.parametrize("size", [1000, MIB])
def test_ranges(box, here, size):
    data = random.randbytes(size)
    put(box, f"{here}/file", data)
    for text, first, last in (("5-9", 5, 9), ("990-", 990, size - 1), ("-3", size - 3, size - 1)):
        reply = get(box, f"{here}/file", headers={"Range": f"bytes={text}"}, expect=206)
        assert (reply.body, reply.headers["Content-Range"]) == (data[first : last + 1], f"bytes {first}-{last}/{size}")
    beyond = get(box, f"{here}/file", headers={"Range": f"bytes={size}-"}, expect=416)
    assert beyond.headers["Content-Range"] == f"bytes */{size}"
    assert get(box, f"{here}/file", headers={"Range": "bytes=0-1,5-6"}).body == data


def test_files_that_misstate_their_size(box):
    assert get(box, "/proc/version").text == box.sh("cat /proc/version")
    assert get(box, "/sys/class/net/lo/mtu").body == b"65536\n"
    assert len(verb(box, "read", path="/proc/kallsyms", offset=7, length=MIB // 2).body) == MIB // 2


def test_what_is_no_file_is_refused(box, here):
    box.sh(f"mkfifo {here}/fifo")
    assert get(box, f"{here}/absent", expect=404).details == {"resource": "path"}
    for path in (here, f"{here}/fifo"):
        get(box, path, expect=400)
    put(box, here, b"x", expect=400)
    put(box, f"{here}/x", b"x", user="nobody-here", expect=400)
    assert put(box, f"{here}/x", b"x", mode="9", expect=400).details == {"field": "mode"}


def test_a_file_call_wakes_a_sandbox_but_starts_none(sandbox):
    sandbox.act("suspend")
    put(sandbox, "file", b"x")
    sandbox.act("kill")
    assert get(sandbox, "file", expect=409).details["reason"] == "sandbox_not_running"


def test_stat_and_list(box, here):
    box.sh(f"cd {here}; mkdir -p d/e; printf abc >d/f; chmod 640 d/f; touch -d @86400.5 d/f; ln -s d/f l; mkfifo p")
    assert verb(box, "stat", path=f"{here}/d/f").json["entry"] == {
        "path": f"{here}/d/f",
        "name": "f",
        "file_type": "file",
        "size_bytes": 3,
        "mode": 0o640,
        "modified_at": "1970-01-02T00:00:00.500Z",
        "owner_uid": 1000,
        "owner_gid": 1000,
        "symlink_target": None,
        "link_count": 1,
    }
    assert verb(box, "stat", path="/").json["entry"]["name"] == "/"
    assert verb(box, "stat", path=f"{here}/absent", expect=404).details == {"resource": "path"}

    def listed(**options):
        entries = verb(box, "list", path=here, **options).json["entries"]
        return [(e["path"].removeprefix(f"{here}/"), e["file_type"], e["symlink_target"]) for e in entries]

    assert listed() == [("d", "directory", None), ("l", "symlink", "d/f"), ("p", "other", None)]
    assert [name for name, *_ in listed(depth=2)] == ["d", "d/e", "d/f", "l", "p"]
    assert verb(box, "list", path=here, depth=0, expect=400).details == {"field": "depth"}


@pytest.mark.slow
def test_a_list_has_at_most_10000_entries(box, here):
    box.sh(f"mount -t tmpfs none {here}; cd {here}; seq -f %060g 10000 | xargs touch", user="root")
    assert [e["name"] for e in verb(box, "list", path=here).json["entries"]] == [f"{i:060}" for i in range(1, 10001)]
    put(box, f"{here}/one-more", b"")
    assert "10000" in verb(box, "list", path=here, expect=400).json["message"]


def test_names_are_any_bytes(box, here):
    odd = "é 日本 $(x);'\"&%+?#\\.txt"
    put(box, f"{here}/{odd}", b"text")
    put(box, here.encode() + b"/\xff", b"bytes")
    assert [entry["name"] for entry in verb(box, "list", path=here).json["entries"]] == [odd, "\ufffd"]
    assert verb(box, "read", path=f"{here}/{odd}", length=9).body == b"text"
    assert get(box, here.encode() + b"/\xff").body == b"bytes"


def test_write_and_read(box, here):
    path = f"{here}/new/file"
    assert verb(box, "write", path=path, data_base64="", expect=404).details == {"resource": "path"}
    assert verb(box, "write", path=path, data_base64=b64(b"abc"), parents=True).json == {"bytes_written": 3}
    assert verb(box, "write", path=path, data_base64=b64(b"de"), append=True).json == {"bytes_written": 2}
    for offset, length, expected in ((0, 100, b"abcde"), (1, 2, b"bc"), (5, 1, b""), (2**62, 1, b"")):
        assert verb(box, "read", path=path, offset=offset, length=length).body == expected


def test_the_largest_write_and_read(box, here):
    data = b"".join(blocks(16))
    verb(box, "write", path=f"{here}/file", data_base64=b64(data))
    assert verb(box, "read", path=f"{here}/file", length=16 * MIB).body == data
    too_much = verb(box, "write", path=f"{here}/file", data_base64=b64(data + b"x"), expect=400)
    assert too_much.details == {"field": "data_base64"}


def test_a_repeated_append_acts_once(box, here):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    for _ in range(2):
        verb(box, "write", path=f"{here}/log", data_base64=b64(b"x"), append=True, headers=key)
    verb(box, "write", path=f"{here}/log", data_base64=b64(b"y"), append=True, headers=key, expect=409)
    assert get(box, f"{here}/log").body == b"x"


def test_write_batch(box, here):
    def entry(name, data=b"", **more):
        return {"path": f"{here}/{name}", "data_base64": b64(data), **more}

    files = [entry(f"d/{i}", b"%d" % i) for i in range(256)]
    assert verb(box, "write_batch", entries=files, parents=True).json == {"files_written": 256}
    verb(box, "write_batch", entries=[entry("d/7", b"+", append=True), entry("d/7", b"-", append=True)])
    assert box.sh(f"cd {here}/d; ls | wc -l; cat 7 255") == "256\n7+-255"

    room = 3 * MIB - len(f"{here}/x")
    verb(box, "write_batch", entries=[entry("y", bytes(room))])
    for refused in (
        {"entries": [entry("x")] * 257},
        {"entries": [entry("x", bytes(room + 1))]},
        {"entries": [entry("x", append=True)], "parents": True},
        {"entries": [entry("x"), {"path": "\n", "data_base64": ""}]},
    ):
        verb(box, "write_batch", **refused, expect=400)
    verb(box, "stat", path=f"{here}/x", expect=404)


def test_mkdir_rename_and_remove(box, here):
    verb(box, "mkdir", path=f"{here}/a/b", parents=False, expect=404)
    for _ in range(2):
        assert verb(box, "mkdir", path=f"{here}/a/b").json == {"ok": True}
    assert verb(box, "rename", old_path=f"{here}/a", new_path=f"{here}/c").json == {"ok": True}
    assert verb(box, "rename", old_path=f"{here}/a", new_path=f"{here}/c", expect=404).details == {"resource": "path"}
    assert box.sh(f"cd {here}; find . -user user") == ".\n./c\n./c/b\n"

    verb(box, "remove", path=f"{here}/c", expect=409)
    for _ in range(2):
        assert verb(box, "remove", path=f"{here}/c", recursive=True).json == {"ok": True}
    assert verb(box, "list", path=here).json == {"entries": []}


@pytest.mark.parametrize(
    ("name", "body", "status", "field"),
    [
        ("stat", {"path": ""}, 400, "path"),
        ("stat", {"path": "x" * 4097}, 400, "path"),
        ("stat", {"path": "a\tb"}, 400, "path"),
        ("stat", {"path": 7}, 422, "path"),
        ("stat", {"path": "/", "user": "u" * 65}, 400, "user"),
        ("read", {"path": "/etc/passwd", "length": 0}, 400, "length"),
        ("read", {"path": "/etc/passwd", "length": 16 * MIB + 1}, 400, "length"),
        ("read", {"path": "/etc/passwd", "length": 1, "offset": -1}, 400, "offset"),
        ("write", {"path": "x", "data_base64": "a"}, 400, "data_base64"),
        ("write_batch", {"entries": [7]}, 422, "entries"),
        ("rename", {"old_path": "x", "new_path": "\x7f"}, 400, "new_path"),
    ],
)
def test_a_bad_field_is_named(box, name, body, status, field):
    assert verb(box, name, **body, expect=status).details == {"field": field}


def test_a_bad_query_is_named(api, box):
    for params in ({}, {"path": ""}, {"path": "a\nb"}, {"path": "x" * 4097}):
        assert api.get(f"{box.path}/files/content", params=params, expect=400).details == {"field": "path"}
    get(box, "a\0b", expect=400)
