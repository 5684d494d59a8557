"""Sockets in a guest, worked from a test. One Python there serves every call, since starting it takes a second."""

import ast
import json
from pathlib import Path

from .waiting import scaled

AGENT = Path(__file__).with_name("probe_agent.py")


class Reply:
    def __init__(self, status, headers, body):
        self.status, self.headers, self.body = status, headers, body

    def __repr__(self):
        return f"Reply({self.status}, {self.body[:300]!r})"


class Probe:
    """Each function of probe_agent.py is a method. It runs as root. An OSError there is raised here."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        start = f"mkfifo /run/calls /run/results; cat >/run/agent.py; python3 /run/agent.py {scaled(30)} >/dev/null &"
        sandbox.sh(start, input=AGENT.read_bytes(), user="root")

    def __getattr__(self, name):
        def call(*args, **options):
            question = repr((name, args, options)).encode()
            answer = self.sandbox.sh("cat >/run/calls; cat /run/results", input=question, user="root")
            result, failure = ast.literal_eval(answer)
            assert not failure or failure[0], failure[1]
            if failure:
                raise OSError(failure[1])
            return result

        return call

    def ask(self, connection, host, path="/", *, method="GET", headers=None, body=b""):
        """One request on a connection that stays open."""
        fields = {"Host": host} | ({"Content-Length": len(body)} if body else {}) | (headers or {})
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return self.ask_raw(connection, f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)

    def ask_raw(self, connection, request):
        return Reply(*self.exchange(connection, request))

    def fetch(self, host, path="/", *, tls=True, port=None, address=None, **request):
        """One request on a connection of its own. `address` is what is dialled, if not the host's."""
        connection = self.connect(address or host, port or (443 if tls else 80), name=host if tls else None)
        try:
            return self.ask(connection, host, path, **request)
        finally:
            self.close(connection)

    def set_policy(self, *allow, default="deny", deny=(), expect=200, **fields):
        """An entry that is text is a domain."""
        allow, deny = ([{"domain": e} if isinstance(e, str) else e for e in entries] for entries in (allow, deny))
        policy = {"egress": {"default_action": default, "allow": allow, "deny": deny}, **fields}
        return self.sandbox.api.put(f"{self.sandbox.path}/network-policy", policy, expect=expect)

    def audit(self, **wanted):
        """The records that have those fields."""
        records, cursor = [], {}
        while cursor is not None:
            page = self.sandbox.api.get(f"{self.sandbox.path}/audit", params={"limit": 1000, **cursor}, expect=200).json
            records += page["data"]
            cursor = {"cursor": page["next_cursor"]} if page["next_cursor"] else None
        return [record for record in records if wanted.items() <= record.items()]

    def audit_text(self):
        return json.dumps(self.audit())
