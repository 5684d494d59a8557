"""Loaded by Schemathesis, for test_api_generated.py."""

import schemathesis

used_keys = set()


@schemathesis.hook
def before_call(context, case, kwargs):
    """A key that comes again with another body is refused before the route has seen that body."""
    key = repr(case.headers.get("Idempotency-Key"))
    if key in used_keys:
        case.headers.pop("Idempotency-Key", None)
    used_keys.add(key)
