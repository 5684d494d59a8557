"""E2B's dialect beside the native one: the same sandbox, the same work, and as bare a client."""

import contextlib
import json
import struct

from client import Client, elapsed_ms
from rows import MIB, TRANSFER_MIB, in_turn, row
from table import Result, at_most

# What the SDKs run for a command.
ARGV = ["/bin/bash", "-l", "-c", "true"]
BOUNDARY = "8c2f6f1d0b7a4e35"
AS_NATIVE = at_most(1.1)


class E2bClient(Client):
    def __init__(self, stack, sandbox_path):
        super().__init__(stack)
        self.fields = f"X-API-Key: {self.key}\r\n"
        digits = sandbox_path.rpartition("_")[2].replace("-", "")
        token = self.call("POST", f"/v2/sandboxes/{digits}/connect", {})["envdAccessToken"]
        self.fields = f"E2b-Sandbox-Id: {digits}\r\nE2b-Sandbox-Port: 49983\r\nX-Access-Token: {token}\r\n"

    def head(self, method, path, size=0, token=None, media_type="application/json"):
        return (
            f"{method} {path} HTTP/1.1\r\nHost: {self.address[0]}:{self.address[1]}\r\n{self.fields}"
            f"Content-Type: {media_type}\r\nContent-Length: {size}\r\n\r\n"
        ).encode()

    def start(self, argv):
        message = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False}).encode()
        frame = struct.pack("!BI", 0, len(message)) + message
        head = self.head("POST", "/process.Process/Start", len(frame), media_type="application/connect+json")
        self.socket.sendall(head + frame)
        self._read_head()
        frames = b""
        while size := int(self.file.readline(), 16):
            frames += self.file.read(size + 2)[:-2]
        self.file.readline()
        assert b'"exit status 0"' in frames, frames

    def post_file(self, path, content):
        """In a form, as the SDKs send bytes by default."""
        opening = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{path}"\r\n\r\n'.encode()
        closing = f"\r\n--{BOUNDARY}--\r\n".encode()
        size = len(opening) + len(content) + len(closing)
        head = self.head("POST", "/files", size, media_type=f"multipart/form-data; boundary={BOUNDARY}")
        for part in (head + opening, content, closing):
            self.socket.sendall(part)
        self.read_json()


@row("e2b")
def e2b(rig):
    content = bytes(range(256)) * (TRANSFER_MIB * MIB // 256)
    transfers = rig.samples // 2 + 1
    with rig.sandbox() as sandbox, contextlib.closing(E2bClient(rig.stack, sandbox)) as client:
        native_file = f"{sandbox}/files/content?path=native.bin"
        pairs = (
            ("Command", 5 * rig.samples, (client.start, ARGV), (rig.client.run, sandbox, ARGV)),
            ("Upload", transfers, (client.post_file, "e2b.bin", content), (rig.client.upload, native_file, content)),
            (
                "Download",
                transfers,
                (client.download, "/files?path=native.bin", len(content)),
                (rig.client.download, native_file, len(content)),
            ),
        )
        for title, count, ours, native in pairs:
            samples, baseline = in_turn(count, lambda o=ours: elapsed_ms(*o), lambda n=native: elapsed_ms(*n))
            yield Result(f"{title} in E2B's dialect", "ms", samples, AS_NATIVE, "native", baseline)
