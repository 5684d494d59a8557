"""shell and exec -it, driven through a real pseudo-terminal."""

import contextlib
import hashlib
import signal
import termios

import pytest
from harness import wait_until
from support.cli import Terminal

PROMPT = rb"user@[^\r\n]*\$ "


@pytest.fixture
def open_terminal(stack):
    with contextlib.ExitStack() as cleanup:
        yield lambda *args: cleanup.enter_context(contextlib.closing(Terminal([stack.berth, *args], stack.env)))


def test_vi_ctrl_c_and_resizing_work_in_a_shell(open_terminal, shared_sandbox):
    terminal = open_terminal("shell", shared_sandbox.id)
    terminal.screen.expect(PROMPT)
    assert not terminal.is_restored

    terminal.type("vi poem\r", until=rb"\[New")
    terminal.type("iroses\rviolets\x1bkdd:wq\r", until=PROMPT)
    assert shared_sandbox.sh("cat poem") == "violets\n"

    terminal.type("sh -c 'echo $((6 * 7)); exec sleep 600'\r", until="42")
    terminal.type("\x03", until=PROMPT)
    terminal.type("echo code $?; stty size\r", until="code 130\r\n30 100")

    termios.tcsetwinsize(terminal.slave, (41, 133))
    terminal.type("until stty size | grep ^41; do :; done\r", until="41 133")

    terminal.screen.send("exit 9\r")
    terminal.assert_ends(9)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGALRM, -signal.SIGALRM)]
)
def test_a_signal_restores_the_terminal(open_terminal, shared_sandbox, number, code):
    terminal = open_terminal("exec", "-it", shared_sandbox.id, "sh", "-c", "echo pid $$.; exec cat")
    terminal.screen.expect(r"pid (\d+)\.")
    terminal.process.send_signal(number)
    terminal.assert_ends(code)
    if code > 0:
        pid = terminal.screen.match[1].decode()
        wait_until(lambda: shared_sandbox.exec(["test", "-e", f"/proc/{pid}"]).exit_code == 1, "the hang-up")


def test_losing_the_sandbox_restores_the_terminal(open_terminal, sandbox):
    terminal = open_terminal("exec", "-it", sandbox.id, "sh", "-c", "echo ready; exec cat")
    terminal.screen.expect("ready")
    sandbox.delete()
    terminal.screen.expect(r"berth: [^\r\n]*sandbox[^\r\n]*\r\n")
    terminal.assert_ends(125)


def test_no_byte_is_lost_or_repeated_when_the_api_restarts(stack, open_terminal, shared_sandbox):
    lines = [f"{number:099}\n".encode() for number in range(600)]
    script = f"stty raw -echo; echo ready; stdbuf -o0 head -c {100 * len(lines)} | tee typed"
    terminal = open_terminal("exec", "-it", shared_sandbox.id, "sh", "-c", script)
    terminal.screen.expect("ready\n")

    echoed = b""
    for start in range(0, len(lines), 30):
        batch = b"".join(lines[start : start + 30])
        terminal.screen.send(batch)
        if start in (90, 300):
            stack.kill("berth-api")
        terminal.screen.expect_exact(batch[-100:])
        echoed += terminal.screen.before + terminal.screen.after
    terminal.assert_ends(0)
    stack.wait_ready()
    assert echoed == b"".join(lines)
    assert shared_sandbox.sh("md5sum < typed").split()[0] == hashlib.md5(echoed).hexdigest()


def test_a_typed_ctrl_c_ends_berth_as_it_would_a_local_command(open_terminal, shared_sandbox):
    terminal = open_terminal("exec", shared_sandbox.id, "sh", "-c", "read word; echo got $word; exec sleep 600")
    terminal.type("it\r", until="got it")
    terminal.screen.send("\x03")
    terminal.assert_ends(-signal.SIGINT)


def test_a_shell_reads_commands_from_a_pipe(stack, shared_sandbox):
    done = stack.cli("shell", "-u", "root", shared_sandbox.id, input="id -un\nexit 6\n")
    assert (done.returncode, done.stdout) == (6, "root\n")
