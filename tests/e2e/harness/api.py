"""An HTTP client that validates every reply. Each request has its own connection, so threads can share a client."""

import contextlib
import functools
import http.client
import json as jsonlib
from urllib.parse import urlencode, urlsplit

from .contract import Contract
from .events import EventStream
from .sandbox import Sandbox
from .waiting import scaled

OWN_KEY = object()


class Reply:
    """`status`, `headers`, and `body`, `text` or `json`. A streamed reply is read from `stream`, and then closed."""

    def __init__(self, connection):
        self._connection = connection
        self.stream = connection.getresponse()
        self.status = self.stream.status
        self.headers = self.stream.headers
        self.media_type = self.headers.get("Content-Type", "").partition(";")[0]
        self.body = b""

    @property
    def text(self):
        return self.body.decode(errors="replace")

    @functools.cached_property
    def json(self):
        return jsonlib.loads(self.body)

    @property
    def details(self):
        """An error's details, as a dict."""
        return {detail["key"]: detail["value"] for detail in self.json.get("error", self.json).get("details", [])}

    def close(self):
        self.stream.close()
        self._connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __repr__(self):
        return f"<{self.status} {self.text[:600]}>"


class Api:
    def __init__(self, url, key):
        self.url = url
        self.key = key

    def connect(self, timeout=120):
        """A bare connection, whose replies nothing validates."""
        return http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=scaled(timeout), blocksize=1 << 18)

    @functools.cached_property
    def contract(self):
        connection = self.connect()
        connection.request("GET", "/openapi.json")
        with Reply(connection) as reply:
            return Contract(jsonlib.load(reply.stream))

    def request(
        self,
        method,
        path,
        json=None,
        *,
        data=None,
        params=None,
        headers=None,
        key=OWN_KEY,
        expect=None,
        stream=False,
        timeout=120,
    ):
        """Sends `json`, or `data`: bytes, a file or an iterable of bytes. `key=None` sends no Authorization.

        `expect` is the status to assert. With `stream`, a successful reply that is not JSON is left unread.
        """
        key = self.key if key is OWN_KEY else key
        sent = {"Authorization": f"Bearer {key}"} if key is not None else {}
        if json is not None:
            data = jsonlib.dumps(json).encode()
            sent["Content-Type"] = "application/json"
        if params:
            path += ("&" if "?" in path else "?") + urlencode(params, doseq=True)

        contract = self.contract
        connection = self.connect(timeout)
        connection.connect()
        # A refusal may come before the whole body was taken.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, path, body=data, headers=sent | (headers or {}))
        reply = Reply(connection)
        if not stream or reply.status >= 400 or reply.media_type == "application/json":
            with reply:
                reply.body = reply.stream.read()
        assert expect in (None, reply.status), f"{method} {path}: expected {expect}, got {reply!r}"
        contract.check_reply(method, path, reply)
        return reply

    get = functools.partialmethod(request, "GET")
    post = functools.partialmethod(request, "POST")
    put = functools.partialmethod(request, "PUT")
    patch = functools.partialmethod(request, "PATCH")
    delete = functools.partialmethod(request, "DELETE")

    def events(self, path, json=None, *, last_event_id=None, headers=None, **options):
        """Opens an event stream: by POST if there is a body. Takes the options of request()."""
        sent = {"Accept": "text/event-stream"}
        if last_event_id is not None:
            sent["Last-Event-ID"] = str(last_event_id)
        method = "GET" if json is None else "POST"
        reply = self.request(method, path, json, headers=sent | (headers or {}), stream=True, **options)
        assert reply.media_type == "text/event-stream", f"{method} {path}: expected events, got {reply!r}"
        return EventStream(reply, self._check_event)

    def _check_event(self, event):
        if event.type == "metrics":
            self.contract.check(event.data, "Stats")
        elif event.type == "audit":
            self.contract.check(event.data, "AuditRecord")
        elif event.type.startswith("build."):
            self.contract.check(event.data, "Build" if event.type == "build.ended" else "BuildLogEntry")
        elif event.type.startswith("operation."):
            self.contract.check(event.data, "OperationEvent")
        else:
            assert event.data["type"] == event.type
            self.contract.check(event.data, "StreamEvent")

    def operate(self, method, path, json=None, *, check=True):
        """Makes a call that is Accepted, and returns its operation once that has ended."""
        accepted = self.request(method, path, json, params={"wait": "true"}, expect=202, timeout=300).json
        operation = accepted.get("operation")
        while not operation or operation["state"] in ("queued", "running"):
            operation = self.get(f"/v1/operations/{accepted['operation_id']}?wait=true", expect=200, timeout=300).json
        assert not check or operation["state"] == "succeeded", f"{method} {path}: {operation['terminal_error']}"
        return operation

    def create(self, **fields):
        """A running sandbox. The fields are those of the request."""
        return Sandbox(self, self.operate("POST", "/v1/sandboxes", fields)["target_id"])

    def pages(self, path, **params):
        """Every item of a list."""
        page = self.get(path, params=params, expect=200).json
        rest = self.pages(path, **params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        return page["data"] + rest

    def sandboxes(self):
        return [Sandbox(self, item["id"]) for item in self.pages("/v1/sandboxes")]
