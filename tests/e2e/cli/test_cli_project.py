"""--copy and diff --patch, against real git."""

import io
import os
import random
import shutil
import tarfile
from pathlib import Path

import pexpect
import pytest
from harness import Sandbox, scaled
from support.project import git, tree, write

ARCHIVE = "/var/lib/berth/project/base.tar"
ODD_NAMES = [
    "a b",
    "-rf",
    'q"\\',
    "tab\there",
    "new\nline",
    "\x1b[2J",
    "ünï",
    os.fsdecode(b"\xff"),
    ":(top)*",
    "x" * 200,
]

RULES = {
    ".gitignore": b"\xef\xbb\xbf*.log\r\n!keep.log\r\nbuild/\r\n/top\r\n\\#hash\r\nspace\\ \r\n"
    b"docs/**/*.tmp\r\n!build/no\r\n",
    "nested/.gitignore": "!*.log\n*.txt\n[ab].c",
}
IGNORED = ["a.log", "build/no", "top", "#hash", "space ", "docs/a/b/c.tmp", "nested/a.txt", "nested/a.c", "x.outer"]
IGNORED += ["x.excluded", "x.global"]
NOT_IGNORED = ["keep.log", "nested/a.log", "nested/top", "nested/build", "space", "c.tmp", "nested/c.c", "A.LOG"]


@pytest.fixture(scope="module", autouse=True)
def own_git_settings(tmp_path_factory):
    """With those that would spoil a patch, were they heeded."""
    home = write(tmp_path_factory.mktemp("git"), {"ignore": "*.global\n", "attributes": "* -diff\n"})
    settings = f"[core]\nexcludesFile={home}/ignore\nattributesFile={home}/attributes\nquotePath=false\n"
    write(home, {"config": settings + "[diff]\nnoprefix=true\nexternal=false\n[color]\nui=always\n"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "config"))
        yield


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The project is its directory "my app"."""
    top = write(tmp_path_factory.mktemp("repository"), {".gitignore": "*.outer\n", "beside/secret": "not for guests"})
    git(top, "init", "-q")
    write(top, {".git/info/exclude": "*.excluded\n"})
    files = dict.fromkeys([*IGNORED, *NOT_IGNORED, *(f"odd/{name}" for name in ODD_NAMES)], "old\n") | RULES
    files |= dict.fromkeys(["tracked.log", "build/tracked", "gone", "swapped/secret", "script", "was-file"], "old\n")
    files |= {"was-dir/a": "old\n", "no-newline": "a\nb", "crlf": "a\r\nb\r\n", "empty": "", "emptied": "old\n"}
    files |= {"binary": random.Random(1).randbytes(9000), "link": Path("script"), "out": top / "beside"}
    files |= {"was-link": Path("nested"), "inner/.gitignore": "*.o\n", "inner/a.o": "", "inner/a.c": "old\n"}
    app = write(top / "my app", files)
    os.link(app / "script", app / "twin")
    git(app / "inner", "init", "-q")
    git(app, "add", "--force", "tracked.log", "build/tracked", "gone", "swapped")
    (app / "gone").unlink()
    shutil.rmtree(app / "swapped")
    (app / "swapped").symlink_to(top / "beside")
    return top


@pytest.fixture(scope="module")
def box(stack, repository):
    with Sandbox(stack.api, stack.cli("create", "--copy", repository / "my app", check=True).stdout.strip()) as made:
        yield made


@pytest.fixture
def fork(box):
    with box.fork()[0] as child:
        yield child


def guest_tree(stack, sandbox, into):
    stack.cli("cp", f"{sandbox.id}:my app", into, check=True)
    return tree(into)


def patch_of(stack, sandbox, **options):
    return stack.cli("diff", "--patch", sandbox.id, text=False, **options)


def test_the_copy_has_what_git_would_commit(stack, repository, box, tmp_path):
    app = repository / "my app"
    listed = git(app, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")
    wanted = {os.fsdecode(name) for name in listed} | {"inner/.gitignore", "inner/a.c"}
    copied = guest_tree(stack, box, tmp_path / "copy")
    assert copied == {name: facts for name, facts in tree(app).items() if name in wanted}
    assert not copied.keys() & {*IGNORED, "inner/a.o", "swapped/secret"}
    assert copied.keys() >= {*NOT_IGNORED, "tracked.log", "build/tracked", "swapped"}
    assert box.sh("find 'my app' ! -user user -o -name .git") == ""


def test_a_forks_patch_makes_the_trees_equal(stack, repository, box, fork, tmp_path):
    fork.sh(
        r"""set -e; cd 'my app'
        for name in odd/*; do cp "$name" "$name.new"; echo more >> "$name"; done
        echo new >> tracked.log; rm build/tracked; echo new >> inner/a.c
        printf 'a\nc' > no-newline; printf 'a\r\nc\r\n' > crlf; rm empty; : > emptied; : > new-empty
        head -c 7000 /dev/urandom >> binary; head -c 99 /dev/zero > new-binary; ln new-binary new-twin
        chmod +x script; ln -sfn crlf link; ln -s /etc/passwd new-link; mv keep.log moved
        rm was-file; mkdir was-file; echo new > was-file/a; rm -r was-dir; echo new > was-dir
        rm was-link; mkdir was-link; echo new > was-link/a
        git init -q fresh; echo new > fresh/a; mkdir .GIT; echo new > .GIT/config; mkfifo pipe
        mkdir planted; echo 'ref: refs/heads/main' > planted/HEAD; touch planted/HEADER
        echo '*.txt -diff' > .gitattributes; printf '\n*.made' >> nested/.gitignore
        mkdir cache; echo '*' > cache/.gitignore
        touch new.log build/new nested/a.made cache/a new.outer new.excluded new.global nested/new.log"""
    )
    products = {"new.log", "build/new", "nested/a.made", "cache/a", "cache/.gitignore", ".GIT/config"}
    products |= {"new.outer", "new.excluded", "new.global", "planted/HEAD"}
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    patch = patch_of(stack, fork, check=True, env={"TMPDIR": str(scratch), "GIT_DIR": "/nonexistent"}).stdout
    assert b"\n+c\n\\ No newline at end of file\n" in patch and b"\x1b" not in patch
    assert os.listdir(scratch) == []

    theirs = guest_tree(stack, fork, tmp_path / "theirs")
    assert products <= theirs.keys()
    before = tree(repository / "my app")
    expected = {name: before[name] for name in (*IGNORED, "inner/a.o")}
    expected |= {name: facts for name, facts in theirs.items() if name not in products}
    for number, where in enumerate((".", "my app")):
        clone = shutil.copytree(repository, tmp_path / f"clone{number}", symlinks=True)
        git(clone / where, "apply", input=patch)
        assert tree(clone / "my app") == expected

    unchanged = patch_of(stack, box, check=True)
    assert (unchanged.stdout, unchanged.stderr) == (b"", b"berth: the project has not changed\n")


def archive_of(name, kind=tarfile.REGTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname = kind, "script"
        archive.addfile(entry)
    return data.getvalue()


@pytest.mark.long
def test_no_name_from_the_guest_leads_out_of_the_project(stack, fork):
    def patch_from(archive):
        stack.cli("cp", "-", f"{fork.id}:{ARCHIVE}", input=archive, check=True)
        return patch_of(stack, fork)

    assert b"a/my app/inside" in patch_from(archive_of("inside")).stdout
    passed_over = patch_from(archive_of(".git/hooks/pre-commit"))
    assert passed_over.returncode == 0 and b"pre-commit" not in passed_over.stdout
    for archive, complaint in (
        (archive_of("../beside/secret"), b"not in the project"),
        (archive_of("/beside"), b"not in the project"),
        (archive_of("GIT~1/config"), b"invalid path"),
        (archive_of(".g\u200cit/config"), b"invalid path"),
        (archive_of("twin", tarfile.LNKTYPE), b"neither a plain file"),
        (b"junk" * 999, b"damaged archive"),
    ):
        refused = patch_from(archive)
        assert (refused.returncode, refused.stdout) == (1, b"")
        assert complaint in refused.stderr


@pytest.mark.long
def test_a_terminal_is_shown_the_escapes_in_a_patch(stack, fork):
    fork.sh(r"printf 'seen\t\033[2Khidden\r\n' > 'my app/trick'")
    shown = pexpect.run(f"{stack.berth} diff --patch {fork.id}", env=stack.env, timeout=scaled(120))
    assert b"+seen\t\\x1b[2Khidden\\x0d\r\n" in shown
    assert b"+seen\t\x1b[2Khidden\r\n" in patch_of(stack, fork).stdout


@pytest.mark.long
def test_run_starts_in_the_copy_of_a_folder_that_is_no_repository(stack, tmp_path):
    folder = write(tmp_path / "-plain", {".gitignore": "*.o\n", "a.o": "", "a.c": "old\n"})
    script = "pwd; ls -A; echo new > a.c"
    done = stack.cli("run", "--keep", "--name", "plain", "-u", "root", "--copy", ".", "sh", "-c", script, cwd=folder)
    try:
        assert done.stdout == "/root/-plain\n.gitignore\na.c\n"
        git(folder, "apply", input=stack.cli("diff", "--patch", "plain", text=False, check=True).stdout)
        assert (folder / "a.c").read_text() == "new\n" and not (folder / ".git").exists()

        folder.rename(tmp_path / "moved")
        elsewhere = stack.cli("diff", "--patch", "plain", check=True)
        assert "+++ b/a.c" in elsewhere.stdout and "not known on this host" in elsewhere.stderr
    finally:
        stack.cli("rm", "plain")


@pytest.mark.long
def test_the_copy_goes_to_the_home_whatever_a_templates_directory_is(stack, tmp_path):
    folder = write(tmp_path / "app", {"a.c": ""})
    made = stack.cli("create", "-e", "BERTH_DEFAULT_CWD=/tmp", "--copy", folder, check=True).stdout.strip()
    with Sandbox(stack.api, made) as sandbox:
        assert sandbox.sh("pwd; ls ~/app") == "/tmp\na.c\n"


@pytest.mark.long
def test_a_copy_that_fails_leaves_no_sandbox(stack, api, tmp_path):
    write(tmp_path, {"file": "", ".profile/a": "", "\udcff/a": ""})
    before = {sandbox.id for sandbox in api.sandboxes()}
    for folder, env, complaint in (
        ("absent", {}, "No such file"),
        ("file", {}, "is not a folder"),
        ("\udcff", {}, "valid UTF-8"),
        (".", {"PATH": "/nonexistent"}, "need git on this host"),
        (".profile", {}, "File exists"),
    ):
        done = stack.cli("create", "--copy", folder, cwd=tmp_path, env=env)
        assert (done.returncode, done.stdout) == (1, "") and complaint in done.stderr
    assert {sandbox.id for sandbox in api.sandboxes()} == before


def test_a_patch_needs_a_project_and_no_snapshot(stack, sandbox):
    assert b"--copy DIR" in patch_of(stack, sandbox).stderr
    for args in (("--patch", sandbox.id, "label"), ("--patch", "--json", sandbox.id), (sandbox.id,)):
        assert stack.cli("diff", *args).returncode == 2
