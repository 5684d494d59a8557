"""Completion as `make install` leaves it, with the Tab key in a real bash and a real zsh."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from support.cli import SANDBOX_ID, FakeApi, Terminal, page_of

# Each begins differently, so that its first two characters select it.
AWKWARD = [
    "a1 b",
    "a2$(touch ran)",
    "a3;touch ran",
    "a4'\"",
    "a5*?[x]{a,b}~",
    "a6!!",
    "a7>ran|&#",
    "a8:b=c@d",
    "a9日本é",
    "b1$HOME%n",
]
UNFIT = ["c1`touch ran`", "c2\x1b[2J", "c3\ntouch ran", "c4\u202e", "-c5", "c6\\"]

# In place of running a line, this shows the words that the shell made of it.
SHOW = """berth() { if [ "$1" = __complete ]; then command berth "$@"; else printf '<%s>' "$@"; echo; fi; }"""
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], "source $SHARE/bash-completion/completions/berth"),
    "zsh": (["zsh", "-f"], "fpath=($SHARE/zsh/site-functions $fpath); autoload compinit; compinit -u -D"),
    "zsh, sourced": (["zsh", "-f"], "autoload compinit; compinit -u -D; source <(command berth completion zsh)"),
}


@pytest.fixture(scope="module")
def share(pytestconfig, tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    # With no build directory to read, make starts sooner.
    places = [f"BUILD={root}/none", f"BIN={Path(pytestconfig.option.bin_dir).resolve()}", f"DESTDIR={root}"]
    make = ["make", "--silent", "--old-file=all", "-C", ROOT, *places, "PROGRAMS=berth"]
    subprocess.run([*make, "install"], check=True)
    yield root / "usr/local/share"
    subprocess.run([*make, "uninstall"], check=True, stdout=subprocess.DEVNULL)
    assert [path for path in root.rglob("*") if path.is_file()] == []


@contextlib.contextmanager
def shell_open(name, env, share, directory):
    """Gives a function from what is typed after "berth " to the words that result."""
    argv, setup = SHELLS[name]
    env = env | {
        "SHARE": str(share),
        "HOME": str(directory),
        "LC_ALL": "C.UTF-8",
        "HISTFILE": "",
        "INPUTRC": os.devnull,
    }
    with contextlib.closing(Terminal(argv, env, cwd=directory)) as terminal:
        terminal.screen.delaybeforesend = None

        def enter(keys):
            # A key that comes before the line editor is ready would be the terminal's to read.
            terminal.screen.expect_exact(b"\x1b[?2004h")
            terminal.type(f"{keys}\r", until=rb"(?s)\x1b\[\?2004l.*?(<[^\r]*>)\r\n")
            return re.sub("^<|>$", "", terminal.screen.match[1].decode()).split("><")

        enter(f"{setup}; {SHOW}; berth ready")
        yield lambda keys: enter(f"berth {keys}")
    assert not (directory / "ran").exists()


def answer(_, path):
    if path.startswith("/v1/sandboxes?"):
        return page_of(*({"name": name} for name in (*AWKWARD, "dev")), *({"name": n, "id": SANDBOX_ID} for n in UNFIT))
    return 404, {}


@pytest.fixture(scope="module")
def fake(pytestconfig):
    with FakeApi(pytestconfig.option.bin_dir, answer) as fake:
        yield fake


@pytest.fixture(scope="module", params=["bash", "zsh"])
def typed(request, fake, share, tmp_path_factory):
    directory = tmp_path_factory.mktemp("home")
    (directory / "policy.json").touch()
    (directory / "pond").mkdir()
    with shell_open(request.param, fake.env, share, directory) as typed:
        yield typed


def test_verbs_options_and_operands(typed):
    for keys, words in {
        "rollb\t": "rollback",
        "templ\tbu\t": "template build",
        "help pool rot\t": "help pool rotate-master",
        "ls --js\t": "ls --json",
        "snapshot au\td\tof\t": "snapshot auto dev off",
        "snapshot d\t": "snapshot dev",
        "exec -u root d\t": "exec -u root dev",
        "rm x d\t": "rm x dev",
        "run --policy pol\t": "run --policy policy.json",
        "run --policy=pol\t": "run --policy=policy.json",
        "up --dir po\tx": "up --dir pond/x",
        "cp pol\td\tx": "cp policy.json dev:x",
        "cp d\tx pol\t": "cp dev:x policy.json",
        # These are not ours to complete.
        "exec dev ls --js\t": "exec dev ls --js",
        "exec -u d\t": "exec -u d",
        "shell dev d\t": "shell dev d",
        "rm pol\t": "rm pol",
        "secret rm a\t": "secret rm a",
    }.items():
        assert typed(keys) == words.split(), keys


def test_a_name_stays_one_word_and_never_runs(typed):
    for name in AWKWARD:
        assert typed(f"rm {name[:2]}\t") == ["rm", name]
    for keys in ("a1\\ \t", "'a1 \t", '"a1\t'):
        assert typed(f"rm {keys}") == ["rm", "a1 b"]
    assert typed("rm 'a2\t") == ["rm", "a2$(touch ran)"]
    # Nor is what has been typed run, to find out what it means.
    assert typed("rm $(touch ran) d\t\x15berth ls") == ["ls"]


def test_a_name_that_is_unfit_to_type_gives_way_to_the_id(typed):
    for name in UNFIT:
        assert typed(f"rm -- {name[:2]}\t") == ["rm", "--", name[:2]]
    assert typed("rm sb\t") == ["rm", SANDBOX_ID]


@pytest.mark.parametrize("shell", ["bash", "zsh, sourced"])
def test_the_names_are_those_of_the_live_server(stack, share, tmp_path, live, shell):
    with shell_open(shell, stack.env, share, tmp_path) as typed:
        assert typed("rollback tab\tbef\t") == ["rollback", "tab $(touch ran)", "before;touch ran"]
        assert typed(f"rm {live.id[:-3]}\t") == ["rm", live.id]
        assert typed("run --template ba\t") == ["run", "--template", "base"]
        assert typed("run --template=base:\t") == ["run", "--template=base:latest"]
    assert 'did you mean "base"?' in stack.cli("create", "--template", "bsae").stderr


@pytest.fixture(scope="module")
def live(stack):
    with stack.api.create(name="tab $(touch ran)") as sandbox:
        snapshot = stack.cli("snapshot", "--disk-only", sandbox.id, "before;touch ran", check=True).stdout.strip()
        yield sandbox
        stack.cli("snapshot", "rm", snapshot, check=True)


def test_the_manual_page_is_installed(share):
    assert (share / "man/man1/berth.1").read_text().startswith(".TH BERTH 1 ")
