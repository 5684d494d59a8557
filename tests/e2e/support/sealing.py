"""A marker that a test puts in a sandbox in every way that it can, and the search for it."""

import base64
import contextlib
import ctypes
import os
import secrets
import time
from pathlib import Path

from support.api import start

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
FRAME_MAX_BYTES = 64 << 20
BLOCK_BYTES = 4 << 20

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_ulonglong
zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_size_t


def new_key():
    return {"key": base64.b64encode(secrets.token_bytes(32)).decode()}


def bring_key(api):
    """Returns the body that restores it."""
    body = new_key()
    assert api.put("/v1/encryption-key", body).status in (200, 201)
    return body


def _frames(data):
    """What each zstd frame holds, wherever in the data it starts."""
    at = -1
    while (at := data.find(ZSTD_MAGIC, at + 1)) >= 0:
        size = zstd.ZSTD_getFrameContentSize(head := data[at : at + 32], ctypes.c_size_t(len(head)))
        if size > FRAME_MAX_BYTES:
            continue
        frame = data[at : at + size + size // 64 + 1024]
        length = zstd.ZSTD_findFrameCompressedSize(frame, ctypes.c_size_t(len(frame)))
        content = ctypes.create_string_buffer(size)
        sizes = ctypes.c_size_t(size), ctypes.c_size_t(length)
        if length <= len(frame) and zstd.ZSTD_decompress(content, sizes[0], frame, sizes[1]) == size:
            yield content.raw


def _blocks(file):
    """All of a sparse file but its holes, in pieces that overlap by more than a marker."""
    end = 0
    with contextlib.suppress(OSError):
        while True:
            first = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), first, os.SEEK_HOLE)
            for at in range(first, end, BLOCK_BYTES):
                yield os.pread(file.fileno(), min(BLOCK_BYTES + 256, end - at), at)


class Marker:
    def __init__(self):
        self.text = f"marker-{secrets.token_hex(12)}"
        # File times are coarser than the clock.
        self._made_at = time.time() - 1
        self.env = {"MARKER": self.text}

    def plant(self, sandbox):
        """In a command, a session, a file, memory and the console. The sandbox was created with `env`."""
        script = f"echo {self.text} | tee /root/note /dev/shm/note /dev/console"
        sandbox.sh(script, user="root")
        start(sandbox, f"echo {self.text}")

    def assert_kept(self, sandbox):
        assert sandbox.sh("cat /root/note /dev/shm/note; echo $MARKER", user="root").split() == [self.text] * 3

    def _is_packed_in(self, data):
        return any(self.text.encode() in content or self._is_packed_in(content) for content in _frames(data))

    def _is_in(self, path):
        with path.open("rb") as file:
            is_plain = any(self.text.encode() in block for block in _blocks(file))
            # The host compresses nothing in a volume.
            return is_plain or ("volumes" not in path.parts and self._is_packed_in(path.read_bytes()))

    def find(self, *directories):
        """The files that hold it, as it is or compressed. The image behind a pool is left out: it has freed blocks."""
        found = set()
        for directory in directories:
            for parent, _, names in os.walk(directory):
                for path in (Path(parent, name) for name in names if name != "pool.img"):
                    # It may go meanwhile.
                    with contextlib.suppress(FileNotFoundError):
                        is_new = path.is_file() and path.stat().st_mtime >= self._made_at
                        if is_new and self._is_in(path):
                            found.add(path)
        return found
