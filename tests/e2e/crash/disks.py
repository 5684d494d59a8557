"""File systems in files, for tests that fill a host's disk or copy it."""

import contextlib
import subprocess


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def mount(image, point):
    point.mkdir(exist_ok=True)
    run("mount", "-o", "loop", image, point)


@contextlib.contextmanager
def file_system(image, size, mkfs, point):
    run("truncate", f"--size={size}", image)
    run(mkfs, "-q", image)
    mount(image, point)
    try:
        yield point
    finally:
        subprocess.run(["umount", "--lazy", point])
        image.unlink()
