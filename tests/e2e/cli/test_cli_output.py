"""What the CLI writes, to a terminal and to a pipe: others' text, tables, colour and progress."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import unicodedata

import pexpect
import pytest
from harness import ROOT, scaled
from support.cli import SANDBOX_ID, FakeApi, Terminal, event_of, page_of

# Markup, a format, C0, CSI, OSC, DEL, C1, an override and an isolate of direction.
TRICKY = "<b>%n\r\n\x1b[2J\x1b]0;t\x07\x7f\x9b\u202e\u2066é"
SHOWN = r"<b>%n\x0d\x0a\x1b[2J\x1b]0;t\x07\x7f\xc2\x9b\xe2\x80\xae\xe2\x81\xa6é"
SNAPSHOT_ID = SANDBOX_ID.replace("sbx", "snap")


def assert_inert(output):
    """It is UTF-8, and holds no control but the ends of its lines."""
    controls = {character for character in output.decode() if unicodedata.category(character) in ("Cc", "Cf")}
    assert controls <= {"\n"}, output


def assert_shown_as_text(done, shown=SHOWN):
    assert_inert(done.stdout + done.stderr)
    assert shown in (done.stdout + done.stderr).decode(), done


@pytest.fixture
def make_fake(pytestconfig):
    with contextlib.ExitStack() as cleanup:
        yield lambda answer: cleanup.enter_context(FakeApi(pytestconfig.option.bin_dir, answer))


def test_a_name_a_label_a_command_and_a_file_stay_text(stack, tmp_path):
    def cli(*args, **options):
        return stack.cli(*args, text=False, **options)

    with stack.api.create(name=TRICKY) as sandbox:
        snapshot = cli("snapshot", "--disk-only", TRICKY, TRICKY, check=True).stdout.decode().strip()
        cli("exec", TRICKY, "mkdir", "tree", check=True)
        cli("exec", TRICKY, "sh", "-c", r'mkfifo "tree/$0$(printf \\377)"', TRICKY, check=True)
        cli("exec", TRICKY, "true", TRICKY, check=True)
        for args in (("ls",), ("tree",), ("stats",), ("snapshot", "ls"), ("ps", "-a", TRICKY), ("audit", TRICKY)):
            assert_shown_as_text(cli(*args, check=True))
        assert_shown_as_text(cli("cp", f"{sandbox.id}:tree", tmp_path, check=True), SHOWN + r"\xff")
        assert_shown_as_text(cli("pause", TRICKY, check=True))
        assert_inert(cli("inspect", TRICKY, check=True).stdout)
        cli("snapshot", "rm", snapshot, check=True)


@pytest.mark.parametrize(
    "line", ["{}", "ls --{}", "ls {}", "host drain {}", "create --allow {}", "create --policy {}", "status --dir /{}"]
)
def test_what_was_typed_comes_back_as_text(make_fake, line):
    fake = make_fake(lambda *_: page_of())
    done = fake.cli(*(word.format("\udcff" + TRICKY) for word in line.split()), text=False)
    assert done.returncode != 0
    assert_shown_as_text(done, r"\xff" + SHOWN)


def test_every_field_that_a_server_could_send_stays_text(make_fake):
    """The real API refuses such names for hosts and much else, but the CLI does not count on it."""
    words = re.findall(r"(\w+):", (ROOT / "proto/openapi.yaml").read_text())
    item = dict.fromkeys(set(words) - {"data", "next_cursor", "path_base64"}, TRICKY)
    item |= {"command": [TRICKY], "labels": {TRICKY: TRICKY}}
    fake = make_fake(lambda *_: (200, item | {"data": [item], "sandboxes": [item]}))
    lists = ("ls", "snapshot ls", "template ls", "secret ls", "key ls", "tenant ls", "host ls", f"ps {SANDBOX_ID}")
    others = ("usage", "host drain one", f"audit {SANDBOX_ID}", f"diff {SANDBOX_ID} {SNAPSHOT_ID}", "key create")
    for line in (*lists, *others):
        assert_shown_as_text(fake.cli(*line.split(), text=False))
        assert_inert(fake.cli(*line.split(), "--json", text=False).stdout)
    for line in lists:
        assert_shown_as_text(fake.cli(*line.split(), "-q", text=False))

    refusing = make_fake(lambda *_: (400, {"code": "invalid_request", "message": TRICKY}))
    assert_shown_as_text(refusing.cli("ls", text=False))


def test_columns_line_up_whatever_the_characters(make_fake):
    widths = {"plain": 5, "日本語": 6, "e\u0301e\u0301": 2, "🚢": 2, "\x1b": 4, "x" * 40 + "\u0378": 41}
    fake = make_fake(lambda *_: page_of(*({"id": "i", "name": name, "state": "running"} for name in widths)))
    header, *rows = fake.cli("ls", check=True).stdout.splitlines()
    gaps = [len(re.search(r"( +)running", row)[1]) for row in rows]
    assert [width + gap for width, gap in zip(widths.values(), gaps, strict=True)] == [44] * len(widths)
    assert header.index("STATE") - header.index("NAME") == 44


def test_colour_is_only_for_a_terminal_that_wants_it(make_fake):
    fake = make_fake(lambda *_: page_of({"id": "a", "state": "running"}, {"id": "b", "state": "paused"}))

    def shown(**options):
        with fake.terminal("ls", **options) as terminal:
            return terminal.finish().replace("\r\n", "\n")

    piped, coloured = fake.cli("ls", check=True).stdout, shown()
    assert "\x1b" not in piped and "\x1b[32mrunning\x1b[0m" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == shown(env={"NO_COLOR": "1"}) == shown(term="dumb") == piped


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_reader_that_has_gone_gets_no_complaint(stack, shared_sandbox, is_ignored):
    box = shared_sandbox.id
    for line in ("ls", "--help", f"audit -f {box}", f"exec --json {box} true", f"cp {box}:/etc/passwd -"):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as output:
            done = subprocess.run(
                [stack.berth, *line.split()],
                env=stack.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                # Python ignores SIGPIPE, and would otherwise undo that for the child.
                restore_signals=not is_ignored,
                timeout=scaled(60),
            )
        assert (line, done.stderr) == (line, b"")
        assert done.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE), line


def assert_bar_was_erased(screen):
    assert "\r\x1b[K" in screen.rpartition("%  ")[2]


def test_a_drain_shows_a_bar_only_on_a_terminal(make_fake):
    rounds = [["moved", "moving", "moving", "waiting"], ["moved", "moved", "moving"], ["moved"], []]
    replies = iter(rounds * 2)
    fake = make_fake(lambda *_: (200, {"sandboxes": [{"status": status} for status in next(replies)]}))
    with fake.terminal("host", "drain", "one") as terminal:
        screen = terminal.finish()
    assert "Draining [######                  ]  25%  1 of 4" in screen and " 75%  3 of 4" in screen
    assert_bar_was_erased(screen)
    assert fake.cli("host", "drain", "one", check=True).stderr == ""


def test_a_build_shows_its_log_over_a_bar_only_on_a_terminal(make_fake, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN one\n\nRUN two\n")
    steps = ("base", "2", "4", "finalize")
    log = [event_of({"level": "info", "step": step, "text": TRICKY}, n) for n, step in enumerate(steps, 1)]
    fake = make_fake(lambda method, _: (200, [*log, event_of({"state": "ready"})] if method == "GET" else {"id": "1"}))
    with fake.terminal("template", "build", "made", tmp_path) as terminal:
        screen = terminal.finish()
    assert re.findall(r"Building \[#* *\] +\d+%  (\d) of 4", screen) == list("0123")
    assert_bar_was_erased(screen)
    done = fake.cli("template", "build", "made", tmp_path, check=True)
    assert (done.stdout, done.stderr) == ("made\n", f"{SHOWN}\n" * len(steps))


def test_a_slow_upload_shows_a_bar(make_fake, tmp_path):
    (tmp_path / "image.tar").write_bytes(bytes(1024))
    was_seen = threading.Event()

    def answer(method, _):
        if method == "PUT":
            was_seen.wait()
        return 404, {"code": "not_found"}

    with make_fake(answer).terminal("template", "build", "made", "--archive", tmp_path / "image.tar") as terminal:
        terminal.screen.expect(rb"Uploading \[#+\] 100%  1 KiB of 1 KiB")
        was_seen.set()
        terminal.finish(1)


def test_a_slow_copy_shows_a_bar(stack, shared_sandbox, tmp_path):
    shared_sandbox.sh("truncate -s 1G /tmp/large")
    os.mkfifo(tmp_path / "out")
    argv = [stack.berth, "cp", f"{shared_sandbox.id}:/tmp/large", tmp_path / "out"]
    with contextlib.closing(Terminal(argv, stack.env)) as terminal, open(tmp_path / "out", "rb", buffering=0) as out:
        bar = rb"Copying \[#* +\] +\d+%  [\d.]+ [KM]iB of 1 GiB"
        while terminal.screen.expect([bar, pexpect.TIMEOUT], timeout=0.05):
            assert out.read(1 << 16)
