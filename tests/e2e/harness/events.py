"""A reader of server-sent events."""

import base64
import json
from dataclasses import dataclass, field


@dataclass
class Event:
    type: str
    data: dict
    id: int | None = None

    @property
    def bytes(self):
        return base64.b64decode(self.data["data_base64"], validate=True)


@dataclass
class Output:
    """What a command's events add up to. `exit` is the object of `process_exited`."""

    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    exit: dict | None = None
    types: list = field(default_factory=list)


class EventStream:
    """Iterates over a reply's events as they come. `last_id` is what a resumed stream sends as Last-Event-ID."""

    def __init__(self, reply, check=None):
        self.reply = reply
        self.last_id = None
        self.comments = 0
        self._check = check

    def __iter__(self):
        return self

    def __next__(self):
        fields = {}
        while line := self.reply.stream.readline():
            name, _, value = line.rstrip(b"\r\n").decode().partition(":")
            if name:
                fields[name] = value.removeprefix(" ")
            elif line.startswith(b":"):
                self.comments += 1
            elif fields:
                return self._event(fields)
        self.close()
        raise StopIteration

    def _event(self, fields):
        event = Event(fields["event"], json.loads(fields["data"]), int(fields["id"]) if "id" in fields else None)
        if event.id is not None:
            self.last_id = event.id
        if self._check:
            self._check(event)
        return event

    def until(self, event_type):
        """Passes over events up to the next of that type, and returns it."""
        for event in self:
            if event.type == event_type:
                return event
        raise AssertionError(f"the stream ended with no {event_type} event")

    def output(self):
        """Reads a command's stream to its end."""
        output = Output()
        for event in self:
            output.types.append(event.type)
            if event.type in ("stdout", "stderr"):
                getattr(output, event.type).extend(event.bytes)
            elif event.type == "process_exited":
                output.exit = event.data
        return output

    def close(self):
        self.reply.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
