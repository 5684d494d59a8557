"""Runs in a guest, for test_ports.py: a web server on 8000, and three servers of plain TCP."""

import base64
import hashlib
import http.server
import json
import random
import socketserver
import threading

NOISE = random.Random(1).randbytes(1 << 20)
released = threading.Semaphore(0)


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return getattr(self, "serve_" + self.path[1:].partition("?")[0], self.describe)

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def description(self):
        seen = {"method": self.command, "target": self.path, "headers": dict(self.headers)}
        return json.dumps(seen | {"md5": hashlib.md5(self.body()).hexdigest()}).encode()

    def describe(self):
        text = self.description()
        self.head(200, Content_Length=len(text), Content_Type="application/json")
        self.wfile.write(b"" if self.command == "HEAD" else text)

    def serve_verbatim(self):
        self.wfile.write(self.body())

    def serve_noise(self):
        self.head(200)
        for _ in range(int(self.path.partition("?")[2])):
            self.wfile.write(NOISE)

    def serve_hold(self):
        self.head(200)
        self.wfile.write(b"first")
        released.acquire()
        self.wfile.write(b"second")

    def serve_release(self):
        released.release()
        self.head(204)

    def serve_refuse(self):
        self.head(413, Content_Length=0)

    def serve_socket(self):
        """Describes the request, then echoes short frames."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        chosen = {"Sec_WebSocket_Protocol": "chat"} if "Sec-WebSocket-Protocol" in self.headers else {}
        self.head(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=proof, **chosen)
        text = self.description()
        self.wfile.write(b"\x81\x7e" + len(text).to_bytes(2) + text)
        self.close_connection = True
        while start := self.rfile.read(6):
            payload = bytes(byte ^ start[2 + i % 4] for i, byte in enumerate(self.rfile.read(start[1] & 0x7F)))
            self.wfile.write(bytes([start[0], len(payload)]) + payload)
            if start[0] == 0x88:
                break

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 18):
            self.request.sendall(data)


class Digest(socketserver.StreamRequestHandler):
    """Speaks only after the client's end of file."""

    def handle(self):
        self.wfile.write(hashlib.md5(self.rfile.read()).digest())


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")


for port, handler in ((8000, Web), (8001, Echo), (8002, Digest), (8003, Greeter)):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", port), handler)
    threading.Thread(target=server.serve_forever, args=[None]).start()
print("ready", flush=True)
