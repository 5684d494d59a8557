"""What the end-to-end tests and the benchmarks share. Only conftest.py knows of pytest. See docs/testing.md."""

from .api import Api, Reply
from .events import Event, EventStream, Output
from .sandbox import Result, Sandbox
from .stack import SERVICES, Stack
from .waiting import scaled, wait_until

__all__ = [
    "SERVICES",
    "Api",
    "Event",
    "EventStream",
    "Output",
    "Reply",
    "Result",
    "Sandbox",
    "Stack",
    "scaled",
    "wait_until",
]
