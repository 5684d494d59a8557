"""Reads the API's description and prints its schemas as TypeScript types, against which tsc checks the console."""

import json
import sys
from typing import Any

import yaml

SIMPLE = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def object_type(schema: dict[str, Any]) -> str:
    if "properties" not in schema:
        return f"Record<string, {type_of(schema.get('additionalProperties'))}>"
    members = (
        f"{json.dumps(name)}{'' if name in schema.get('required', ()) else '?'}: {type_of(member)}"
        for name, member in schema["properties"].items()
    )
    return f"{{ {'; '.join(members)} }}"


def type_of(schema: Any) -> str:
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"oneOf": choices}:
            return " | ".join(map(type_of, choices))
        case {"allOf": parts}:
            return " & ".join(map(type_of, parts))
        case {"type": list(kinds)}:
            return " | ".join(type_of(schema | {"type": kind}) for kind in kinds)
        case {"type": "array"}:
            return f"({type_of(schema.get('items'))})[]"
        case {"type": "object"}:
            return object_type(schema)
        case {"type": str(kind)}:
            return SIMPLE[kind]
        case _:
            return "unknown"


for name, schema in yaml.safe_load(sys.stdin.buffer)["components"]["schemas"].items():
    print(f"export type {name} = {type_of(schema)};")
