"""Runs as root in a sandbox, stops berth-daemon and takes its channel, as any guest's root could.

A stat of /rogue/MODE sets how it treats all other calls, and gives as the file's size what it has counted since the
last: the bytes that it sent unasked, or the calls that it got.
"""

import contextlib
import ctypes
import os
import random
import select
import socket
import struct
import time

HEADER = struct.Struct("<IIQQII")
MAGIC = 0x485452BE
SYNC, CALL, REPLY = 1, 2, 3
PAYLOAD_MAX = 512 * 1024
PTRACE_SEIZE, PTRACE_INTERRUPT, SYS_PIDFD_GETFD = 0x4206, 0x4207, 438
FAILURE, USAGE, OUTPUT, WRITTEN, PROCESS, PROCESSES, FILE, FILES = 1, *range(10, 17)


def take_channel():
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.ptrace(PTRACE_SEIZE, 1, None, None) == libc.ptrace(PTRACE_INTERRUPT, 1, None, None) == 0
    for name in os.listdir("/proc/1/fd"):
        fd = libc.syscall(SYS_PIDFD_GETFD, os.pidfd_open(1), int(name), 0)
        if os.readlink(f"/proc/1/fd/{name}").startswith("/dev/vport"):
            return fd
        with contextlib.suppress(OSError):
            peer = socket.socket(fileno=fd)
            if peer.family == socket.AF_VSOCK and peer.getpeername():
                return peer.detach()
    raise SystemExit("the daemon has no channel")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def frame(kind, link, call, message=b"", data=b""):
    return HEADER.pack(MAGIC, kind, link, call, len(message), len(data)) + message + data + struct.pack("<Q", link)


# What it sends again and again, unasked.
FLOODS = {
    "garbage": lambda link: random.Random(1).randbytes(65536),
    "false_starts": lambda link: struct.pack("<I", MAGIC) * 16384 + bytes(HEADER.size),
    "huge_lengths": lambda link: HEADER.pack(MAGIC, REPLY, link, 1, 0xFFFFFFFF, 0xFFFFFFFF) * 2048,
    "bad_trailers": lambda link: frame(REPLY, link, 1 << 40, data=bytes(PAYLOAD_MAX))[:-8] + bytes(8),
    "unasked_replies": lambda link: b"".join(frame(REPLY, link, (1 << 40) + call) for call in range(1600)),
    "calls_and_greetings": lambda link: (frame(CALL, link, 1) + frame(SYNC, link, 1) + frame(SYNC, link ^ 1, 1)) * 500,
}

# The port queues 1,024 writes, and an answer waits behind them. The host reads small frames most slowly.
WRITE_BYTES = {"unasked_replies": 256, "calls_and_greetings": 256}

# The message and the data with which it answers every call.
ANSWERS = {
    "undecodable": (b"\xff" * 1000, b""),
    "swollen": (field(PROCESSES, field(1, b"") * 250_000), b""),
    "swollen_output": (field(OUTPUT, field(4, field(2, 1)) * 60_000), bytes(60_000)),
    "too_much_output": (field(OUTPUT, field(4, field(2, 500_000))), bytes(500_000)),
    "shouting": (field(FAILURE, field(2, b"\n\x1b[2J\xffforged line\n" * 20_000)), b""),
    "endless_list": (field(FILES, field(1, field(1, b"/x")) * 4000 + field(2, 1)), b""),
    "no_output": (field(OUTPUT, b""), b""),
    "no_input": (field(WRITTEN, b""), b""),
    "empty": (b"", b""),
    "empty_usage": (field(USAGE, b""), b""),
    "empty_process": (field(PROCESS, b""), b""),
    "empty_processes": (field(PROCESSES, field(1, b"")), b""),
    "empty_file": (field(FILE, b""), b""),
    "empty_files": (field(FILES, field(1, b"")), b""),
}


class Rogue:
    def __init__(self):
        self.fd = take_channel()
        self.mode, self.flood, self.count = "silent", b"", 0
        self.received = b""

    def send(self, data):
        rest = memoryview(data)
        while rest:
            select.select([], [self.fd], [])
            with contextlib.suppress(BlockingIOError):
                rest = rest[os.write(self.fd, rest[: WRITE_BYTES.get(self.mode, 4096)]) :]

    def serve(self, link, call, message):
        if b"/rogue/" in message:
            self.send(frame(REPLY, link, call, field(FILE, field(1, b"/") + field(3, self.count))))
            self.mode, self.count = message.partition(b"/rogue/")[2].partition(b"/")[0].decode(), 0
            self.flood = FLOODS[self.mode](link) if self.mode in FLOODS else b""
        elif not self.flood:
            self.count += 1
            if self.mode in ANSWERS:
                self.send(frame(REPLY, link, call, *ANSWERS[self.mode]))

    def receive(self):
        with contextlib.suppress(BlockingIOError):
            more = os.read(self.fd, 65536)
            self.received += more
            if not more:
                # The host is away, and the port reports that without end.
                time.sleep(0.1)
        while len(self.received) >= HEADER.size:
            _, kind, link, call, message_size, data_size = HEADER.unpack_from(self.received)
            size = HEADER.size + message_size + data_size + 8
            if len(self.received) < size:
                return
            if kind == CALL:
                self.serve(link, call, self.received[HEADER.size : HEADER.size + message_size])
            self.received = self.received[size:]

    def run(self):
        while True:
            if select.select([self.fd], [], [], 0 if self.flood else None)[0]:
                self.receive()
            self.send(self.flood)
            self.count += len(self.flood)


if __name__ == "__main__":
    Rogue().run()
