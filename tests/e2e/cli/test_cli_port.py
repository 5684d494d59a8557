"""berth port."""

import contextlib
import json
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import scaled

# It speaks first, and answers only after the client's end of file.
SERVER = """
import socketserver
class Reverser(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\\n")
        self.wfile.write(self.rfile.read()[::-1])
socketserver.ThreadingTCPServer.request_queue_size = 64
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Reverser)
open("listening", "w").close()
server.serve_forever()
"""


@pytest.fixture(scope="module")
def box(stack, shared_sandbox):
    shared_sandbox.sh("mkfifo listening")
    stack.cli("exec", "-d", shared_sandbox.id, "python3", "-c", SERVER, check=True)
    shared_sandbox.sh("cat listening")
    return shared_sandbox.id


@contextlib.contextmanager
def forwarding(stack, box, port):
    command = [stack.berth, "port", "--json", box, f"0:{port}"]
    with subprocess.Popen(command, env=stack.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["local_port"]
        finally:
            process.terminate()
        assert process.wait(scaled(60)) == 0


def connect(port):
    connection = socket.create_connection(("127.0.0.1", port), scaled(60))
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(connection)
        assert connection.recv(6) == b"hello\n"
        on_failure.pop_all()
    return connection


def assert_reverses(connection, size):
    data = random.Random(size).randbytes(size)
    with connection, connection.makefile("rb") as reply:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert reply.read() == data[::-1]


def test_many_connections_at_once_with_half_close(stack, box):
    sizes = [0, 1, 6_000_000, *range(50_000, 50_017)]
    with forwarding(stack, box, 7000) as (_, port), ThreadPoolExecutor(len(sizes)) as pool:
        connections = list(pool.map(connect, [port] * len(sizes)))
        list(pool.map(assert_reverses, connections, sizes))


def test_a_closed_port_is_reported_and_resets_the_client(stack, box):
    with forwarding(stack, box, 7001) as (process, port):
        with pytest.raises(ConnectionResetError):
            connect(port)
        assert b"7001" in process.stderr.readline()


def test_a_restart_of_the_api_resets_open_connections_and_new_ones_work(stack, box):
    with forwarding(stack, box, 7000) as (_, port), connect(port) as cut:
        stack.kill("berth-api")
        with pytest.raises(ConnectionResetError):
            cut.recv(1)
        assert_reverses(connect(port), 10)
    stack.wait_ready()


def test_a_local_port_in_use_is_named(stack, box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = stack.cli("port", box, f"{taken.getsockname()[1]}:7000")
    assert done.returncode == 1
    assert "already in use" in done.stderr
