"""WebSockets to the API, through a real client."""

import base64
import itertools
import json

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from .waiting import scaled


def open_socket(api, path, bearer=None, *, headers=None, **options):
    """A refusal raises websockets.exceptions.InvalidStatus."""
    sent = ({"Authorization": f"Bearer {bearer}"} if bearer else {}) | (headers or {})
    url = api.url.replace("http", "ws", 1) + path
    defaults = {"proxy": None, "compression": None, "max_size": None, "ping_interval": None, "legacy": True}
    socket = connect(url, additional_headers=sent, open_timeout=scaled(60), **defaults | options)
    api.contract.record("GET", path)
    return socket


class Attached:
    """A session's WebSocket. Every frame is validated. `output` gathers stdout, and `last_id` is where to resume."""

    def __init__(self, api, path, bearer=None, *, patience_s=60, **options):
        self.socket = open_socket(api, path, bearer, **options)
        self.output = bytearray()
        self.last_id = None
        self._patience_s = patience_s
        self._contract = api.contract
        self._seq = itertools.count(1)

    def send(self, frame_type, **fields):
        """Returns the frame's seq."""
        frame = {"type": frame_type, "seq": next(self._seq), **fields}
        self.socket.send(json.dumps(frame))
        return frame["seq"]

    def type(self, data):
        return self.send("input", data_base64=base64.b64encode(data).decode())

    def __iter__(self):
        return self

    def __next__(self):
        try:
            frame = json.loads(self.socket.recv(timeout=scaled(self._patience_s)))
        except ConnectionClosed:
            raise StopIteration from None
        self._contract.check(frame, "StreamEvent")
        self.last_id = frame.get("id", self.last_id)
        if frame["type"] == "stdout":
            self.output += base64.b64decode(frame["data_base64"])
        return frame

    def until(self, frame_type):
        """Passes over frames up to the next of that type, and returns it. No error may come first."""
        for frame in self:
            if frame["type"] == frame_type:
                return frame
            assert frame["type"] != "error", frame
        raise AssertionError(f"the socket closed with no {frame_type} frame")

    def until_output(self, text):
        while text not in self.output:
            self.until("stdout")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
