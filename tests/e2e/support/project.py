"""Projects on the host, for the tests of --copy and --patch."""

import os
import subprocess
from pathlib import Path


def git(directory, *args, input=None):
    done = subprocess.run(["git", "-C", directory, *args], input=input, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write(top, files):
    """A value that is a Path makes a symbolic link."""
    for name, content in files.items():
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return top


def tree(top, without=()):
    """All that git can record of each file: a link's target, or the bytes and whether it is executable."""
    found = {}
    for path in top.rglob("*"):
        name = path.relative_to(top)
        if {".git", *without} & set(name.parts):
            continue
        if path.is_symlink():
            found[str(name)] = os.readlink(path)
        elif path.is_file():
            found[str(name)] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found
