"""Runs in a guest, for probe.py. Its argument is the timeout of every socket, in seconds."""

import ast
import glob
import http.client
import itertools
import socket
import ssl
import struct
import sys
import traceback

socket.setdefaulttimeout(float(sys.argv[1]))
connections = {}
numbers = itertools.count()


def connect(address, port, name=None, *, tls=False, alpn=None, roots=None):
    """With a name it speaks TLS, and trusts only `roots` (PEM), or else the sandbox's CA. `tls` alone sends no name."""
    context = None
    if name or tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED if name else ssl.CERT_NONE
        if roots:
            context.load_verify_locations(cadata=roots)
        else:
            context.load_verify_locations(*glob.glob("/usr/local/share/ca-certificates/*.crt"))
        if alpn:
            context.set_alpn_protocols(alpn)
    stream = socket.create_connection((address, port))
    if context:
        stream = context.wrap_socket(stream, server_hostname=name)
    number = next(numbers)
    connections[number] = stream
    return number


def send(number, data):
    connections[number].sendall(data)


def finish(number):
    connections[number].shutdown(socket.SHUT_WR)


def receive(number, size=None):
    """That many bytes, or all up to the end."""
    data = b""
    while len(data) != size and (more := connections[number].recv(size - len(data) if size else 65536)):
        data += more
    return data


def close(number):
    connections.pop(number).close()


def exchange(number, request):
    send(number, request)
    response = http.client.HTTPResponse(connections[number], method=request.split()[0].decode())
    response.begin()
    return response.status, {name.lower(): value for name, value in response.getheaders()}, response.read()


def churn(address, host, count):
    """Connects, makes one keep-alive request and closes, again and again. Returns how many succeeded."""
    good = 0
    for _ in range(count):
        with socket.create_connection((address, 80)) as stream:
            stream.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            data = b""
            while host.encode() not in data and (more := stream.recv(4096)):
                data += more
            good += data.startswith(b"HTTP/1.1 200")
    return good


def query_of(name, kind):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def look_up(name, kind=1, *, server="169.254.0.1", tcp=False):
    """Returns the reply's code and its addresses."""
    query = query_of(name, kind)
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as stream:
        stream.connect((server, 53))
        stream.send(struct.pack("!H", len(query)) + query if tcp else query)
        reply = stream.recv(4096)[2 if tcp else 0 :]
    flags, count = struct.unpack_from("!2xH2xH", reply)
    records = reply[len(query) :]
    size = len(records) // count if count else 0
    return flags & 0xF, [socket.inet_ntoa(records[(i + 1) * size - 4 : (i + 1) * size]) for i in range(count)]


def look_up_many(suffix, count):
    """Each is answered before the next is sent, so none is lost on the way."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stream:
        stream.connect(("169.254.0.1", 53))
        for i in range(count):
            stream.send(query_of(f"n{i}.{suffix}", 1))
            stream.recv(4096)


def send_frames(frames):
    """Ethernet frames, straight onto the wire."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        for frame in frames:
            wire.send(frame)


def send_datagram(address, port, data):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stream:
        stream.connect((address, port))
        stream.send(data)
        return stream.recv(4096)


def serve():
    while True:
        with open("/run/calls") as calls:
            name, args, options = ast.literal_eval(calls.read())
        try:
            outcome = globals()[name](*args, **options), None
        except Exception as failure:
            is_refusal = isinstance(failure, OSError | http.client.HTTPException)
            outcome = None, (is_refusal and not isinstance(failure, TimeoutError), traceback.format_exc(limit=-1))
        with open("/run/results", "w") as results:
            results.write(repr(outcome))


if __name__ == "__main__":
    serve()
