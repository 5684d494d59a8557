"""E2B's Python SDK, unchanged. Each test runs on its synchronous half and on its asynchronous one."""

import contextlib
import io
import itertools
import random
import urllib.error
import urllib.request
import uuid
from datetime import UTC, datetime, timedelta

import e2b
import pytest
from harness import Sandbox, wait_until
from harness.e2b_clients import pointed_at
from support.e2b import Sdk, all_pages, native_id

NOISE = random.Random(7).randbytes(700_000)
LONG_S = 3600
numbers = itertools.count()


@pytest.fixture(scope="module", params=["sync", "async"])
def sdk(request, stack):
    with pointed_at(stack), contextlib.closing(Sdk(request.param == "async")) as sdk:
        yield sdk


@pytest.fixture(scope="module")
def box(sdk):
    with sdk.sandbox(timeout=LONG_S, envs={"OF_SANDBOX": "a b"}, metadata={"suite": "python"}) as box:
        yield box


@pytest.fixture
def here(box):
    path = f"/home/user/test-{next(numbers)}"
    assert box.files.make_dir(path)
    return path


def out(box, command, **options):
    """With no login shell, whose profile is dear to an emulated guest."""
    return box.commands.run(command, shell=["/bin/sh", "-c"], **options).stdout


def test_a_command_has_its_user_directory_and_variables(box):
    result = box.commands.run(
        'echo "$OF_SANDBOX|$OWN|$E2B_SANDBOX|$E2B_SANDBOX_ID|$E2B_TEMPLATE_ID|$PWD|$USER"; echo ø >&2',
        envs={"OWN": "$x"},
        cwd="/tmp",
    )
    assert result.stdout == f"a b|$x|true|{box.sandbox_id}|base|/tmp|user\n"
    assert (result.stderr, result.exit_code, result.error) == ("ø\n", 0, None)
    assert out(box, "id -u; pwd", user="root") == "0\n/root\n"


def test_failures_of_commands_are_the_sdks_own_exceptions(box):
    with pytest.raises(e2b.CommandExitException) as failure:
        out(box, "echo no >&2; exit 3")
    assert (failure.value.exit_code, failure.value.error, failure.value.stderr) == (3, "exit status 3", "no\n")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        out(box, "true", user="nobody-here")
    with pytest.raises(e2b.InvalidArgumentException, match="/absent"):
        out(box, "true", cwd="/absent")
    with pytest.raises(e2b.NotFoundException, match="99999"):
        box.commands.connect(99999)
    with pytest.raises(e2b.NotFoundException):
        box.commands.send_stdin(99999, "x")
    assert box.commands.kill(99999) is False


def test_a_command_is_killed_at_its_timeout(box):
    with pytest.raises(e2b.TimeoutException):
        out(box, "exec sleep 987", timeout=0.5)
    wait_until(lambda: not [p for p in box.commands.list() if "987" in p.args[-1]], "the command to be killed")


def test_much_output_arrives_whole_and_in_order(box):
    pieces = []
    expected = "".join(f"{n}\n" for n in range(1, 100001))
    assert out(box, "seq 100000", on_stdout=pieces.append) == "".join(pieces) == expected


def test_a_background_command_is_listed_and_killed(box):
    handle = box.commands.run("exec cat", background=True, stdin=True, envs={"MARK": "1"}, cwd="/tmp")
    (listed,) = [process for process in box.commands.list() if process.pid == handle.pid]
    assert (listed.cmd, listed.args) == ("/bin/bash", ["-l", "-c", "exec cat"])
    assert (listed.envs, listed.cwd) == ({"MARK": "1"}, "/tmp")
    assert box.files.exists(f"/proc/{handle.pid}")

    assert handle.kill() is True
    with pytest.raises(e2b.CommandExitException) as failure:
        handle.wait()
    assert (failure.value.exit_code, failure.value.error) == (-1, "signal: killed")
    assert box.commands.kill(handle.pid) is False
    assert handle.pid not in [process.pid for process in box.commands.list()]


def test_input_arrives_in_order_until_it_is_closed(sdk, box):
    handle = box.commands.run("cat", background=True, stdin=True)
    handle.send_stdin("1")
    box.commands.send_stdin(handle.pid, b"2")
    sdk.stream_input(box.commands, handle.pid, ["3", b"4" * 100_000, "5"])
    handle.close_stdin()
    assert handle.wait().stdout == "123" + "4" * 100_000 + "5"

    deaf = box.commands.run("exec sleep 900", background=True)
    with pytest.raises(e2b.SandboxException, match="stdin is not enabled"):
        deaf.send_stdin("x")
    with pytest.raises(e2b.InvalidArgumentException, match="no terminal"):
        box.pty.send_stdin(deaf.pid, b"x")
    assert deaf.kill()


def test_a_later_reader_gets_what_no_reader_has_had(box):
    handle = box.commands.run("cat", background=True, stdin=True)
    handle.disconnect()
    box.commands.send_stdin(handle.pid, "while nobody read\n")
    box.commands.close_stdin(handle.pid)
    assert box.commands.connect(handle.pid).wait().stdout == "while nobody read\n"


def test_a_terminal_is_typed_into_resized_and_joined(sdk, box):
    handle, screen = sdk.follow(box.pty.create, e2b.PtySize(rows=24, cols=81), cwd="/tmp")
    box.pty.send_stdin(handle.pid, b'stty size; echo "$TERM in $PWD"\n')
    wait_until(lambda: b"24 81\r\nxterm-256color in /tmp" in screen, "the terminal's size")

    _, second_screen = sdk.follow(box.pty.connect, handle.pid)
    box.pty.resize(handle.pid, e2b.PtySize(rows=50, cols=132))
    sdk.stream_input(box.pty, handle.pid, [b"stty ", b"size\n"])
    wait_until(lambda: b"50 132" in screen and b"50 132" in second_screen, "both readers to see the new size")
    with pytest.raises(e2b.InvalidArgumentException, match="Ctrl-D"):
        box.commands.close_stdin(handle.pid)
    assert box.pty.kill(handle.pid) is True


def test_every_form_of_upload_and_download_carries_the_bytes(sdk, box, here):
    info = box.files.write(f"{here}/new/ü +&%.txt", "téxt")
    assert (info.name, info.path, info.type) == ("ü +&%.txt", f"{here}/new/ü +&%.txt", e2b.FileType.FILE)
    assert box.files.read(info.path) == "téxt"

    forms = {
        "form": (NOISE, {}),
        "file": (io.BytesIO(NOISE), {}),
        "gzip": (NOISE, {"gzip": True}),
        "pieces": (sdk.chunks([NOISE[:1], NOISE[1:]]), {}),
    }
    for name, (data, options) in forms.items():
        box.files.write(f"{here}/{name}", data, **options)
        assert box.files.read(f"{here}/{name}", format="bytes") == NOISE, name
    assert sdk.drain(box.files.read(f"{here}/form", format="stream", gzip=True)) == NOISE


def test_several_files_go_in_one_form(box, here):
    contents = {"a": "", "b": "", 'q"uo\\te': "\r\n--", "deep/é": "x" * 70_000, "last": ""}
    written = box.files.write_files([{"path": f"{here}/{name}", "data": data} for name, data in contents.items()])
    assert [info.path for info in written] == [f"{here}/{name}" for name in contents]
    assert {name: box.files.read(f"{here}/{name}") for name in contents} == contents


def test_a_write_is_in_place_and_replaces_the_metadata(box, here):
    assert box.files.write(f"{here}/a", "longer", metadata={"Kind": "old", "gone": "1"}).metadata["kind"] == "old"
    out(box, f"cd {here}; ln a hard; ln -s a soft; chmod 600 a")
    box.files.write(f"{here}/soft", "new", metadata={"kind": "new"})
    assert box.files.read(f"{here}/hard") == "new"

    link = box.files.get_info(f"{here}/soft")
    assert (link.type, link.symlink_target, link.mode) == (e2b.FileType.SYMLINK, f"{here}/a", 0o600)
    file = box.files.get_info(f"{here}/a")
    assert (file.size, file.permissions, file.owner, file.group) == (3, "-rw-------", "user", "user")
    assert file.metadata == {"kind": "new"}
    assert abs(file.modified_time - datetime.now(UTC)) < timedelta(hours=1)


def test_the_tree_is_listed_and_changed(box, here):
    assert box.files.make_dir(f"{here}/b/c") is True
    assert box.files.make_dir(f"{here}/b") is False
    box.files.write(f"{here}/a", "1")
    assert [entry.name for entry in box.files.list(here)] == ["a", "b"]
    assert box.files.rename(f"{here}/a", f"{here}/b/d/e").path == f"{here}/b/d/e"
    deep = {entry.path.removeprefix(here): entry.type for entry in box.files.list(here, depth=3)}
    assert deep == dict.fromkeys(["/b", "/b/c", "/b/d"], e2b.FileType.DIR) | {"/b/d/e": e2b.FileType.FILE}
    box.files.remove(f"{here}/b")
    box.files.remove(f"{here}/b")
    assert (box.files.exists(f"{here}/b"), box.files.exists(here)) == (False, True)

    assert box.files.write("of-root", "x", user="root").path == "/root/of-root"
    assert box.files.get_info("~/of-root", user="root").owner == "root"


def test_failures_of_files_are_the_sdks_own_exceptions(box, here):
    box.files.write(f"{here}/file", "x")
    absent = f"{here}/absent"
    for call in (box.files.read, box.files.get_info, box.files.list, lambda path: box.files.rename(path, "x")):
        with pytest.raises(e2b.FileNotFoundException):
            call(absent)
    for call, path in ((box.files.read, here), (box.files.list, f"{here}/file"), (box.files.make_dir, f"{here}/file")):
        with pytest.raises(e2b.InvalidArgumentException):
            call(path)
    with pytest.raises(e2b.InvalidArgumentException, match="directory"):
        box.files.write(here, "x")
    with pytest.raises(e2b.InvalidArgumentException, match="empty"):
        box.files.remove("")
    with pytest.raises(e2b.AuthenticationException):
        box.files.read("x", user="nobody-here")

    out(box, f"mkdir {here}/small; mount -t tmpfs -o size=64k none {here}/small", user="root")
    with pytest.raises(e2b.NotEnoughSpaceException):
        box.files.write(f"{here}/small/x", NOISE)


def test_a_watch_reports_each_change_once(sdk, box, here):
    kinds = e2b.FilesystemEventType
    box.files.make_dir(f"{here}/sub")
    handle, events = sdk.watch(box.files, here, recursive=True, include_entry=True)

    def seen(name, kind):
        return [event for event in events() if (event.name, event.type) == (name, kind)]

    box.files.write(f"{here}/sub/a", "123")
    assert wait_until(lambda: seen("sub/a", kinds.WRITE), "the write")[-1].entry.size == 3
    box.files.rename(f"{here}/sub/a", f"{here}/b")
    box.files.remove(f"{here}/b")
    assert wait_until(lambda: seen("b", kinds.REMOVE), "the removal")[0].entry is None
    assert [len(seen(*event)) for event in (("sub/a", kinds.CREATE), ("sub/a", kinds.RENAME))] == [1, 1]
    handle.stop()

    with pytest.raises(e2b.FileNotFoundException):
        sdk.watch(box.files, f"{here}/absent")
    with pytest.raises(e2b.InvalidArgumentException):
        sdk.watch(box.files, "/etc/passwd")


def fetch(url, data=None):
    try:
        with urllib.request.urlopen(url, data) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def test_a_signed_url_opens_one_file_one_way(box, here):
    path = f"{here}/signed +&.bin"
    assert fetch(box.upload_url(path, use_signature_expiration=600), b"\0up")[0] == 200
    assert fetch(box.download_url(path, user="root")) == (200, b"\0up")

    assert fetch(box.download_url(path), b"overwrite")[0] == 401
    assert fetch(box.download_url(path).replace("signed", "other"))[0] == 401
    assert fetch(box.download_url(path) + "&username=root")[0] == 401
    status, body = fetch(box.download_url(path, use_signature_expiration=-5))
    assert status == 401 and b"signature is already expired" in body


def test_a_sandbox_describes_itself(stack, box):
    info = box.get_info()
    assert (info.template_id, info.state.value, info.metadata) == ("base", "running", {"suite": "python"})
    assert (info.cpu_count, info.memory_mb, info.lifecycle["on_timeout"]) == (1, 1024, "kill")
    assert timedelta(seconds=LONG_S) <= info.end_at - info.started_at < timedelta(seconds=2 * LONG_S)
    assert box.is_running()
    assert box.get_host(3000) == f"3000-{box.sandbox_id}.localhost:{stack.url.rpartition(':')[2]}"

    (now,) = box.get_metrics()
    assert 0 < now.mem_used < now.mem_total == 1 << 30 and 0 < now.disk_used < now.disk_total
    assert now.mem_cache > 0 and 0 <= now.cpu_used_pct <= 100
    assert box.get_metrics(end=datetime.now(UTC) - timedelta(hours=1)) == []

    box.update_network({"deny_out": ["198.51.100.0/24"], "allow_out": ["198.51.100.7"]})
    rules = {"deny_out": ["198.51.100.0/24"], "allow_out": ["198.51.100.7"], "allow_public_traffic": True}
    assert box.get_info().network == rules


def test_only_set_timeout_shortens_a_life_and_its_end_kills(sdk):
    with sdk.sandbox(timeout=LONG_S) as sandbox:
        end_at = sandbox.get_info().end_at
        assert sandbox.connect(timeout=1).get_info().end_at == end_at
        assert sdk.Sandbox.connect(sandbox.sandbox_id, timeout=2 * LONG_S).get_info().end_at > end_at

        handle = sandbox.commands.run("sleep 900", background=True, timeout=0)
        sandbox.set_timeout(0)
        with pytest.raises(e2b.SandboxNotRunningException):
            handle.wait()
        assert not sandbox.is_running()
        wait_until(lambda: not sandbox.kill(), "the sandbox to be gone")
        for call in (sandbox.get_info, sandbox.connect, sandbox.pause, lambda: sandbox.set_timeout(9)):
            with pytest.raises(e2b.SandboxNotFoundException):
                call()
        for call in (sandbox.commands.list, lambda: sandbox.files.read("x"), lambda: out(sandbox, "true")):
            with pytest.raises(e2b.SandboxNotRunningException):
                call()


def test_a_paused_sandbox_stays_so_and_its_stream_goes_on_afterwards(sdk):
    with sdk.sandbox(timeout=LONG_S) as sandbox:
        handle = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
        handle.send_stdin("before ")
        assert sandbox.pause(strict=True) is True
        assert sandbox.beta_pause() is False
        with pytest.raises(e2b.SandboxNotRunningException):
            sandbox.files.exists("/")
        assert not sandbox.is_running()

        sandbox.set_paused_retention(LONG_S)
        info = sandbox.get_info()
        assert (info.state.value, info.paused_expires_at - info.end_at) == ("paused", timedelta(seconds=LONG_S))
        sandbox.connect(timeout=LONG_S)
        handle.send_stdin("after")
        handle.close_stdin()
        assert handle.wait().stdout == "before after"


def test_lists_are_filtered_and_paged(sdk, box):
    mark = {"run &=%20+": f"é {uuid.uuid4()}"}
    with sdk.sandbox(metadata=mark) as first, sdk.sandbox("e2bdev/base", metadata=mark | {"n": "2"}) as second:

        def listed(*, limit=None, order=None, **query):
            query = e2b.SandboxQuery(**{"metadata": mark} | query)
            pages = all_pages(sdk.Sandbox.list(query, limit=limit, order=order))
            return [[info.sandbox_id for info in page] for page in pages]

        one, two = first.sandbox_id, second.sandbox_id
        assert listed() == listed(template="base", state=list(e2b.SandboxState)) == [[two, one]]
        assert listed(limit=1) == [[two], [one]]
        assert listed(limit=1, order="asc") == [[one], [two]]
        assert listed(metadata=mark | {"n": "2"}) == listed(started_after=second.get_info().started_at) == [[two]]
        assert listed(state=[e2b.SandboxState.PAUSED]) == listed(template="other") == [[]]
        assert box.sandbox_id in listed(metadata=None)[0]


def test_secrets_are_kept_but_never_given_back(sdk):
    names = [f"python-{sdk.is_async}-{n}".lower() for n in range(2)]
    made = [sdk.Secret.create(name, "hunter2", {"for": name}) for name in names]
    assert sdk.Secret.fill(made[0]) == "${e2b.secrets." + names[0] + "}"
    rotated = sdk.Secret.update(made[0].secret_id, "hunter3")
    assert (rotated.version, rotated.metadata) == (2, {"for": names[0]})
    assert sdk.Secret.update(names[0], "hunter4", {}).metadata == {}
    assert sdk.Secret.get_info(names[1]) == made[1] and "hunter" not in repr(made)
    assert set(names) <= {info.name for (info,) in all_pages(sdk.Secret.list(limit=1))}
    with pytest.raises(e2b.SecretException, match="exists"):
        sdk.Secret.create(names[0], "again")

    assert [sdk.Secret.destroy(name) for name in (*names, names[0])] == [True, True, False]
    assert not sdk.Secret.exists(names[0])
    with pytest.raises(e2b.SecretNotFoundException):
        sdk.Secret.get_info(names[0])


def test_what_cannot_be_done_is_refused_by_name(sdk, box):
    with pytest.raises(e2b.AuthenticationException):
        sdk.Sandbox.create(api_key="e2b_" + "0" * 40)
    refusals = {
        "no-such-template": {"template": "no-such-template"},
        "mcp is not supported": {"template": "base", "mcp": {"fetch": {}}},
        "volumeMounts is not supported": {"volume_mounts": {"/data": "v"}},
        "iam is not supported": {"iam": {"tokens": {"t": sdk.Secret.iam_token(audience="a", token_type="JWT-SVID")}}},
        "memoryMB must be": {"memory_mb": 1},
        "needs 0.0.0.0/0": {"network": {"allow_out": ["a.test"]}},
    }
    for cause, options in refusals.items():
        with pytest.raises(e2b.SandboxException, match=cause):
            sdk.Sandbox.create(**options)
    with pytest.raises(e2b.VolumeException, match="Volumes: not supported"):
        e2b.Volume.create("v")
    assert box.get_mcp_url().endswith(f"{box.get_host(50005)}/mcp")
    with pytest.raises(e2b.FileNotFoundException):
        box.get_mcp_token()


def test_a_fork_and_a_snapshot_carry_on_from_the_same_instant(sdk, api):
    name = f"python-{uuid.uuid4()}"
    with sdk.sandbox(timeout=LONG_S) as parent, contextlib.ExitStack() as cleanup:
        handle = parent.commands.run('read -r word; echo "got $word"', background=True, stdin=True, timeout=0)
        snapshot = parent.create_snapshot(name)
        cleanup.callback(sdk.Sandbox.delete_snapshot, snapshot.snapshot_id)
        assert snapshot.names == [f"{name}:default"]
        assert all_pages(parent.list_snapshots()) == all_pages(sdk.Sandbox.list_snapshots(name=name)) == [[snapshot]]

        (child,) = parent.fork(timeout=2 * LONG_S)
        cleanup.callback(child.kill)
        restored = cleanup.enter_context(sdk.sandbox(name))
        assert Sandbox(api, native_id(child)).get()["parent_id"] == native_id(parent)
        assert child.get_info().end_at > parent.get_info().end_at
        assert restored.get_info().template_id == snapshot.snapshot_id.removesuffix(":default")
        for copy in (child, restored, parent):
            copy.commands.send_stdin(handle.pid, f"{copy.sandbox_id}\n")
            result = (handle if copy is parent else copy.commands.connect(handle.pid)).wait()
            assert result.stdout == f"got {copy.sandbox_id}\n"
        assert out(child, "echo $E2B_SANDBOX_ID") == f"{child.sandbox_id}\n"
        assert [sdk.Sandbox.delete_snapshot(name) for _ in range(2)] == [True, False]


def test_no_snapshot_takes_a_templates_name(sdk, api):
    with sdk.sandbox() as sandbox:
        with pytest.raises(Exception, match="is that of a template"):
            sandbox.create_snapshot("dev")
        labelled = Sandbox(api, native_id(sandbox)).snapshot(label="dev", snapshot_type="disk")
        assert not sdk.Sandbox.delete_snapshot("dev")
        assert sdk.Sandbox.delete_snapshot(labelled["id"].removeprefix("snap_").replace("-", ""))


def test_every_public_method_has_been_called(sdk, request):
    if request.config.option.keyword or request.config.option.deselect or "::" in "".join(request.config.args):
        pytest.skip("only some of the tests were selected")
    assert len(sdk.called) >= 10
    assert sdk.never_called() == set()
