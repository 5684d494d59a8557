"""A client that does what docs/api.md tells it to when a service is away: it asks again, with the same key."""

import functools
import http.client
import threading
import time
import uuid
from collections import Counter

from harness import Api, scaled

PATIENCE_S = 120
FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 1


class TryAgain(Exception):
    """Its arguments are the kind of cause, which is counted, and the cause."""


class Tally(Counter):
    """A Counter that threads can share."""

    def __init__(self):
        super().__init__()
        self._lock = threading.Lock()

    def add(self, name):
        with self._lock:
            self[name] += 1


class PatientApi(Api):
    """`repeats` counts why it had to ask again."""

    def __init__(self, api):
        super().__init__(api.url, api.key)
        self.contract = api.contract
        self.repeats = Tally()

    def persist(self, what, attempt):
        deadline = time.monotonic() + scaled(PATIENCE_S)
        pause_s = FIRST_PAUSE_S
        while True:
            try:
                return attempt()
            except TryAgain as again:
                kind, cause = again.args
            assert time.monotonic() < deadline, f"{what}: gave up after {kind}: {cause!r}"
            self.repeats.add(kind)
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    def request(self, method, path, json=None, *, expect=None, **options):
        headers = {} if method == "GET" else {"Idempotency-Key": str(uuid.uuid4())}

        def attempt():
            try:
                reply = Api.request(self, method, path, json, headers=headers, **options)
            except (ConnectionError, http.client.HTTPException) as cut:
                raise TryAgain("connection lost", cut) from None
            if reply.status >= 400 and reply.json["retryable"]:
                raise TryAgain(f"{reply.status} {reply.json['code']}", reply)
            assert expect in (None, reply.status), f"{method} {path}: expected {expect}, got {reply!r}"
            return reply

        return self.persist(f"{method} {path}", attempt)

    get = functools.partialmethod(request, "GET")
    post = functools.partialmethod(request, "POST")
    put = functools.partialmethod(request, "PUT")
    delete = functools.partialmethod(request, "DELETE")

    def operate(self, method, path, json=None, *, check=True):
        """An operation that failed for want of a service has changed nothing, and a new one takes its place."""

        def attempt():
            operation = Api.operate(self, method, path, json, check=False)
            error = operation["terminal_error"]
            if operation["terminal_error_code"] == "service_unavailable":
                raise TryAgain("operation failed for want of a service", error)
            assert not check or not error, f"{method} {path}: {error}"
            return operation

        return self.persist(f"{method} {path}", attempt)
