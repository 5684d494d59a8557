"""berth cp."""

import io
import json
import os
import random
import stat
import subprocess
import tarfile

import pytest
from harness import scaled

MOMENT = 1_500_000_000


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox.id


@pytest.fixture
def cp(stack, tmp_path):
    return lambda *args, **options: stack.cli("cp", *args, cwd=tmp_path, **{"check": True} | options)


def describe(top):
    def facts(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and (path.read_bytes(), status.st_nlink)
        return status.st_mode, int(status.st_mtime), content

    return {str(path.relative_to(top)): facts(path) for path in (top, *top.rglob("*"))}


def test_a_file_goes_in_and_out_with_its_mode(cp, shared_sandbox, box, tmp_path):
    data = random.Random(3).randbytes(3_000_000)
    (tmp_path / "a b&c").write_bytes(data)
    (tmp_path / "a b&c").chmod(0o750)
    assert json.loads(cp("--json", "a b&c", f"{box}:").stdout)["size_bytes"] == len(data)
    assert shared_sandbox.sh(f"stat -c '%a %U' 'a b&c'; touch -d @{MOMENT} a?b*; chmod u+s a?b*") == "750 user\n"

    cp(f"{box}:~/a b&c", "back")
    assert describe(tmp_path / "back") == {".": (stat.S_IFREG | 0o750, MOMENT, (data, 1))}
    assert sorted(os.listdir(tmp_path)) == ["a b&c", "back"]


def test_a_dash_is_a_files_bytes_or_a_directorys_archive(cp, shared_sandbox, box):
    cp("-", f"{box}:piped/empty", input=b"")
    cp("-", f"{box}:piped/file", input=b"\0bytes")
    assert cp(f"{box}:piped/file", "-", text=False).stdout == b"\0bytes"
    assert cp(f"{box}:piped/file", "/dev/stdout", text=False).stdout == b"\0bytes"

    archive = cp(f"{box}:piped", "-", text=False).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        assert sorted(opened.getnames()) == ["piped", "piped/empty", "piped/file"]
    cp("-", f"{box}:/tmp", input=archive)
    assert shared_sandbox.sh("stat -c '%s %U' /tmp/piped/empty /tmp/piped/file") == "0 user\n6 user\n"


def test_a_tree_goes_in_and_out_unchanged(cp, shared_sandbox, box, tmp_path):
    top = tmp_path / "-tree\\n"
    (top / "empty").mkdir(parents=True)
    (top / ("long" * 50)).mkdir(mode=0o750)
    (top / ("long" * 50) / "é \n\udcff").write_bytes(random.Random(4).randbytes(2_000_000))
    (top / "script").write_text("#!/bin/sh\n")
    (top / "script").chmod(0o755)
    (top / "twin").hardlink_to(top / "script")
    (top / "link").symlink_to("script")
    (top / "dangling").symlink_to("/no/such/place")
    for path in (top, *top.rglob("*")):
        os.utime(path, (MOMENT, MOMENT), follow_symlinks=False)

    cp(top, f"{box}:/opt")
    assert shared_sandbox.sh("find /opt/-tree* -printf '%u:%g\\n' | sort -u; stat -c %U /opt") == "user:user\nroot\n"
    cp(f"{box}:/opt/{top.name}", "back")
    assert describe(tmp_path / "back") == describe(top)


def test_dockers_rules_for_paths_and_links(cp, shared_sandbox, box, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("text")
    (tmp_path / "l").symlink_to("d/f")
    cp("d", f"{box}:new/rules")
    cp("d", f"{box}:new/rules")
    cp("l", f"{box}:new/rules/")
    cp("-L", "l", f"{box}:new/rules/followed")
    listing = shared_sandbox.sh("cd new/rules; find * -printf '%p:%y '")
    assert listing.split() == ["d:d", "d/f:f", "f:f", "followed:f", "l:l"]

    (tmp_path / "out").mkdir()
    cp(f"{box}:new/rules/d/.", "out")
    cp(f"{box}:new/rules/l", "out")
    cp("-L", f"{box}:new/rules/l", "out/followed")
    assert os.readlink(tmp_path / "out/l") == "d/f"
    assert (tmp_path / "out/f").read_text() == (tmp_path / "out/followed").read_text() == "text"


@pytest.mark.parametrize(
    ("source", "destination", "words"),
    [
        ("absent", "{}:x", "absent: no such file"),
        ("{}:absent", "x", "no such file or directory in the sandbox"),
        ("{}:/etc/passwd", "absent/", "not a directory"),
        ("{}:/etc/passwd", "absent/x", "cannot write in absent"),
        ("{}:/etc/skel", "absent/x", "cannot write in absent"),
        (".", "{}:/etc/passwd", "cannot copy a directory over the file"),
        ("/etc/skel", "{}:/proc", "failed in the sandbox"),
    ],
)
def test_a_copy_that_cannot_be_made_says_why(cp, box, tmp_path, source, destination, words):
    done = cp(source.format(box), destination.format(box), check=False)
    assert done.returncode == 1
    assert words in done.stderr
    assert os.listdir(tmp_path) == []


def test_a_guests_tree_stays_in_its_destination(cp, sandbox, tmp_path):
    (tmp_path / "outside").mkdir()
    sandbox.sh("mkdir /t; cd /t; mknod null c 1 3; touch suid; chmod 6755 suid", user="root")
    assert "skipped t/null" in cp(f"{sandbox.id}:/t", "honest").stderr
    assert os.listdir(tmp_path / "honest") == ["suid"]
    assert stat.S_IMODE((tmp_path / "honest/suid").stat().st_mode) == 0o755

    # Root in the guest can replace tar.
    link = tarfile.TarInfo("t/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")
    crafted = link.tobuf() + tarfile.TarInfo("t/link/planted").tobuf() + bytes(1024)
    cp("-", f"{sandbox.id}:/crafted", input=crafted)
    sandbox.sh("printf '#!/bin/sh\\ncat /crafted' > /usr/local/bin/tar; chmod +x /usr/local/bin/tar", user="root")
    done = cp(f"{sandbox.id}:/t", "hostile", check=False)
    assert done.returncode == 1
    assert "t/link/planted" in done.stderr
    assert os.listdir(tmp_path / "outside") == []


def test_a_download_resumes_after_a_restart_of_the_api(stack, cp, box):
    data = random.Random(5).randbytes(24_000_000)
    cp("-", f"{box}:large", input=data)
    with subprocess.Popen([stack.berth, "cp", f"{box}:large", "-"], env=stack.env, stdout=subprocess.PIPE) as process:
        first = process.stdout.read(1000)
        stack.kill("berth-api")
        assert first + process.stdout.read() == data
        assert process.wait(scaled(60)) == 0
    stack.wait_ready()
