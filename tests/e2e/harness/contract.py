"""Holds replies against the served OpenAPI description, and remembers which routes have worked."""

import re
from dataclasses import dataclass

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

METHODS = {"get", "put", "post", "delete", "options", "head", "patch", "trace"}

# Every (method, path template) that a stack describes, and those that have given a successful reply in this process.
served = set()
exercised = set()


@dataclass
class Route:
    method: str
    template: str
    pattern: re.Pattern
    operation: dict


def _pattern(template):
    parts = re.split(r"(\{\w+\})", template)
    return re.compile("".join(".*" if p == "{path}" else "[^/:]+" if p[:1] == "{" else re.escape(p) for p in parts))


class Contract:
    def __init__(self, document):
        self.document = document
        self._validator = Draft202012Validator(document, format_checker=Draft202012Validator.FORMAT_CHECKER)
        self.routes = []
        for path, item in document["paths"].items():
            template = item.get("servers", document["servers"])[0]["url"].rstrip("/") + path
            self.routes += [Route(m.upper(), template, _pattern(template), item[m]) for m in METHODS & item.keys()]
        # A single host has no way to make these succeed.
        served.update((r.method, r.template) for r in self.routes if not r.operation.get("x-pool-only"))

    def route(self, method, target):
        path = re.sub(r"^/api/v1/", "/v1/", target.partition("?")[0])
        return next((r for r in self.routes if r.method == method and r.pattern.fullmatch(path)), None)

    def record(self, method, target):
        """Counts a route as exercised. Only a test that uses some other client has to call it."""
        route = self.route(method, target)
        assert route, f"{method} {target} is not in the description"
        exercised.add((route.method, route.template))

    def check(self, value, schema):
        """`schema` is a schema, or the name of one in the description's components."""
        if isinstance(schema, str):
            schema = {"$ref": f"#/components/schemas/{schema}"}
        if error := best_match(self._validator.evolve(schema=schema).iter_errors(value)):
            raise AssertionError(f"against the description, at {error.json_path}: {error.message[:500]}")

    def _resolve(self, item):
        if "$ref" not in item:
            return item
        _, _, kind, name = item["$ref"].split("/")
        return self.document["components"][kind][name]

    def check_reply(self, method, target, reply):
        route = self.route(method, target)
        if not route:
            assert reply.status >= 400, f"{method} {target} is served, but is not in the description"
            return
        if reply.status < 400:
            self.record(method, target)

        responses = route.operation["responses"]
        described = responses.get(str(reply.status)) or responses.get(f"{reply.status // 100}XX")
        content = self._resolve(described or responses.get("default", {})).get("content", {})
        if "*/*" in content:
            return
        where = f"{method} {route.template} gave {reply.status}"
        assert described or (reply.status >= 400 and "default" in responses), f"{where}, which is not described"
        if not content or method == "HEAD":
            assert not reply.body, f"{where} with a body, which is not described"
            return
        assert reply.media_type in content, f"{where} as {reply.media_type!r}, which is not described"
        if reply.media_type == "application/json":
            self.check(reply.json, content[reply.media_type]["schema"])
