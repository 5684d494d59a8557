"""Turns the API's description into a C string literal of JSON: openapi.py full|stable <openapi.yaml"""

import json
import sys
from typing import Any

import yaml

Object = dict[str, Any]

SCHEMA_PREFIX = "#/components/schemas/"


def resolve(document: Object, reference: str) -> Any:
    node: Any = document
    for key in reference.removeprefix("#/").split("/"):
        node = node[key]
    return node


def for_generators(document: Object, node: Any, schemas: Object) -> Any:
    """Copies part of the document, and into `schemas` the named schemas that it needs.

    Enums and closed objects are opened, so that a generated client outlives an addition. Only objects keep a
    name: generators make a class of every named schema.
    """
    if isinstance(node, list):
        return [for_generators(document, item, schemas) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        target = for_generators(document, resolve(document, node["$ref"]), schemas)
        if "properties" not in target:
            return target
        schemas[node["$ref"].removeprefix(SCHEMA_PREFIX)] = target
        return node
    copy = {
        key: for_generators(document, value, schemas)
        for key, value in node.items()
        if key not in ("enum", "x-stable") and (key, value) != ("additionalProperties", False)
    }
    # A generated method takes its required parameters by position, and SPACE's clients pass the key first.
    if copy.get("name") == "Idempotency-Key":
        copy["required"] = True
    return copy


def cut_stable(document: Object) -> Object:
    paths = {}
    for path, item in document["paths"].items():
        stable = {key: value for key, value in item.items() if isinstance(value, dict) and value.get("x-stable")}
        if stable:
            paths[path] = stable | {key: item[key] for key in item.keys() & {"parameters"}}
    schemas: Object = {}
    return document | {
        "paths": for_generators(document, paths, schemas),
        "components": {"securitySchemes": document["components"]["securitySchemes"], "schemas": schemas},
    }


def main() -> None:
    document = yaml.safe_load(sys.stdin.buffer)
    if sys.argv[1] == "stable":
        document = cut_stable(document)
    # The inner text is ASCII with no control characters, so JSON's string escapes are also C's.
    print(json.dumps(json.dumps(document, separators=(",", ":"))))


if __name__ == "__main__":
    main()
